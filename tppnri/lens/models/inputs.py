"""What a node starts from, in both link predictors."""

import torch
from torch import Tensor, nn

from tppnri.lens.links import Links

WAVES, FREQUENCY = 16, 1.5  # per attribute; a frequency is in radians per standard deviation
LARGE = 0.1  # weights of about this size and more are shrunk less


class NodeInputs(nn.Module):
    """A vector of the node's own, plus a linear map of its attributes and of random waves over each attribute.

    The waves let a product of two embeddings say that two values, such as locations, are close.
    """

    waves: Tensor

    def __init__(self, links: Links, size: int, spread: float, learned: bool = True) -> None:
        super().__init__()
        columns, names = links.attributes.input_of_column, links.attributes.inputs
        member = torch.tensor([[column == name for name in names] for column in columns]).float()
        member = member.reshape(len(columns), len(names))
        scales = (FREQUENCY * member / member.sum(0).sqrt()).repeat_interleave(WAVES, 1)
        self.register_buffer("waves", torch.randn(scales.shape) * scales)
        self.groups = torch.cat([member, torch.eye(len(names)).repeat_interleave(WAVES, 0).repeat(2, 1)]).T
        self.own = nn.Parameter(torch.randn(len(links.nodes), size) * spread, requires_grad=learned)
        self.of_terms = nn.Parameter(torch.randn(self.groups.shape[1], size) * 0.02)

    def forward(self, links: Links) -> Tensor:
        values = torch.from_numpy(links.attributes.values)
        phases = values @ self.waves
        terms = torch.cat([values, phases.sin(), phases.cos()], 1)
        return self.own + (terms - terms.mean(0)) @ self.of_terms

    def penalty(self) -> Tensor:
        """A group lasso: an attribute that predicts nothing is dropped, as are own vectors that attributes replace.

        It is concave, since other inputs would make up for the shrinking of one that matters, and take its credit.
        """
        if not len(self.groups):
            return torch.zeros(())
        squares = torch.cat([self.groups @ self.of_terms.square().mean(1), self.own.square().mean()[None]])
        return LARGE * ((squares + 1e-8).sqrt() / LARGE).log1p().sum()
