"""The attention RNN, whose mean attention from each target to each source stands for the graph."""

from tppnri.baselines.attention.fit import fit_attention
from tppnri.baselines.attention.scoring import goodness_of_fit, log_likelihood

__all__ = ["fit_attention", "goodness_of_fit", "log_likelihood"]
