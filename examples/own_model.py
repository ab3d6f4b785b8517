"""Puts a model of your own under the lens: python examples/own_model.py [PAGE]"""

import sys

import numpy as np
import torch

from tppnri import lens


class SharedPartners:
    """Nodes link if they have linked with the same others. Any object with `embed` and `score` will do."""

    def __init__(self, training: lens.Links, size: int = 8) -> None:
        # The axes are fixed here, since the lens compares embeddings across times and interventions.
        self.axes = torch.linalg.eigh(self.profiles(training)).eigenvectors[:, -size:]

    @staticmethod
    def profiles(links: lens.Links) -> torch.Tensor:
        counts = np.zeros((len(links.nodes), len(links.nodes)), np.float32)
        np.add.at(counts, (links.sources, links.targets), links.weights)
        return torch.from_numpy(np.log1p(counts + counts.T))

    def embed(self, links: lens.Links, time: float) -> torch.Tensor:
        """One row per node, from these links alone: the lens removes some to test its explanations."""
        return torch.nn.functional.normalize(self.profiles(links) @ self.axes)

    def score(self, sources: torch.Tensor, targets: torch.Tensor, query: lens.Query) -> torch.Tensor:
        """One logit per pair, differentiable in both embeddings."""
        return 5 * (sources * targets).sum(-1)


links = lens.simulate_checkins("community").read()  # or lens.read_links("links.csv")
training = links.before(18)  # of ten periods, the lens validates on the seventh and eighth, and tests on the last two
fitted = lens.fit(links, SharedPartners(training))
source, target = fitted.likely_links(1).loc[0, ["source", "target"]]
explanation = fitted.explain(source, target)

print(f"Test AUC {fitted.summary['auc']:.2f}. {source} and {target} link with chance {explanation.probability:.2f}:")
print(explanation.features.to_string(index=False))
print(explanation.neighbourhood.verdict)
if len(sys.argv) > 1:
    lens.write_explanation(fitted, explanation, sys.argv[1])
