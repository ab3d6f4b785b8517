"""The methods that the paper compares with. Each chooses its settings on the validation events."""

from collections.abc import Callable

from tppnri.baselines.adm4 import fit_adm4
from tppnri.baselines.attention import fit_attention
from tppnri.baselines.hawkes import fit_hawkes
from tppnri.baselines.ranking import Ranking
from tppnri.baselines.timewindow import fit_timewindow
from tppnri.events import Events
from tppnri.inference.options import FitOptions, Progress
from tppnri.inference.result import Fit

# From the training events, the validation events and all of them, to the result and the settings that were chosen.
Baseline = Callable[[Events, Events, Events, FitOptions, Progress], tuple[Fit | Ranking, dict[str, float]]]

BASELINES: dict[str, Baseline] = {
    "timewindow": fit_timewindow,
    "hawkes": fit_hawkes,
    "adm4": fit_adm4,
    "attention": fit_attention,
}

__all__ = ["BASELINES", "Ranking"]
