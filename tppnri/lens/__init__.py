"""The causal lens: explains a temporal graph model's predicted links by its embeddings, and tests the explanations."""

from tppnri.lens.checkins import CheckIns, simulate_checkins
from tppnri.lens.core import Lens, fit
from tppnri.lens.explanation import Explanation, FeatureExplanation
from tppnri.lens.links import Links, read_links
from tppnri.lens.models.point_process import PointProcess
from tppnri.lens.pages.link import write_explanation
from tppnri.lens.pages.overview import write_overview
from tppnri.lens.protocol import LinkModel, Query
from tppnri.lens.storage import load, save

__all__ = [
    "CheckIns",
    "Explanation",
    "FeatureExplanation",
    "Lens",
    "LinkModel",
    "Links",
    "PointProcess",
    "Query",
    "fit",
    "load",
    "read_links",
    "save",
    "simulate_checkins",
    "write_explanation",
    "write_overview",
]
