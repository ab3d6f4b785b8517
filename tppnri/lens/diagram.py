"""The causal diagram of one link: inputs, then features, then the link. Each arrow is tested by an ablation."""

import numpy as np
import pandas as pd
import torch

from tppnri.lens.attribution import Attribution
from tppnri.lens.dictionary import Dictionary
from tppnri.lens.moment import Moment

LINK, ERROR = "link", "error"
LEAST_SHARE = 0.2  # of a feature's activation, for an input to get an arrow
CONFIRMING_SHARE = 0.25  # of an arrow's attribution, which its ablation must take away


@torch.no_grad()
def draw_diagram(moment: Moment, dictionary: Dictionary, source: int, target: int, found: Attribution) -> pd.DataFrame:
    """One row per arrow. Into the link, sizes are logits; into a feature, they are shares of its activation."""
    pair, active = [source, target], found.activations.any(0).nonzero()[:, 0]
    ends, totals = moment.embeddings[pair], found.activations.sum(0)[active].numpy()

    def activation(embeddings: torch.Tensor) -> np.ndarray:
        return dictionary.encode(embeddings[pair]).sum(0)[active].numpy() / totals

    shares = moment.split_by_input(activation, 0.0)
    arrows = []
    for name, row in zip(moment.inputs, shares, strict=True):
        if len(shown := np.flatnonzero(np.abs(row) >= LEAST_SHARE)):
            lost = 1 - activation(moment.without(name))
            arrows += [("input", name, str(int(active[k])), float(row[k]), float(lost[k])) for k in shown]

    parts = found.activations.T[active, :, None] * dictionary.decoder[active, None]
    ablated = torch.cat([ends - parts, dictionary.decode(found.activations)[None]])
    drops = (found.logit - moment.score_versions(source, target, ablated)).tolist()
    arrows += [
        ("feature", str(k), LINK, found.features[k], drop) for k, drop in zip(active.tolist(), drops, strict=False)
    ]
    arrows.append((ERROR, ERROR, LINK, found.error, drops[-1]))
    table = pd.DataFrame(arrows, columns=["kind", "cause", "effect", "attribution", "ablation"])
    return table.assign(confirmed=table["ablation"] / table["attribution"].replace(0, np.nan) >= CONFIRMING_SHARE)
