"""The paper variant, trained by the paper's Algorithm 1."""

from tppnri.inference.paper.fit import fit_paper

__all__ = ["fit_paper"]
