"""A top-k sparse autoencoder: an embedding is the mean, plus a few features, plus an error."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

ACTIVE = 4  # features per embedding
STEPS, BATCH, LEARNING_RATE = 600, 256, 0.01


class Dictionary(NamedTuple):
    mean: Tensor  # [size]
    encoder: Tensor  # [features, size]
    bias: Tensor  # [features]
    decoder: Tensor  # [features, size], of unit length

    def encode(self, embeddings: Tensor) -> Tensor:
        """[..., features] activations, at most ACTIVE of them above 0."""
        drive = functional.linear(embeddings - self.mean, self.encoder, self.bias)
        values, places = drive.topk(ACTIVE)
        return torch.zeros_like(drive).scatter(-1, places, values.relu())

    def decode(self, activations: Tensor) -> Tensor:
        return self.mean + activations @ self.decoder

    def variance_explained(self, embeddings: Tensor) -> float:
        error = embeddings - self.decode(self.encode(embeddings))
        return float(1 - error.square().sum() / (embeddings - self.mean).square().sum())


@torch.enable_grad()
def fit_dictionary(embeddings: Tensor, nodes: int, seed: int) -> Dictionary:
    """Twice as many features as dimensions, but so few beside the nodes that none can stand for one node alone."""
    generator, mean = torch.Generator().manual_seed(seed), embeddings.mean(0)
    scale = (embeddings - mean).square().sum(1).mean().sqrt().clamp(min=1e-12)
    centred, features = (embeddings - mean) / scale, max(min(2 * len(mean), nodes // 4), 2 * ACTIVE)
    start = functional.normalize(centred[torch.randint(len(centred), (features,), generator=generator)])
    start = functional.normalize(start + 0.1 * torch.randn(start.shape, generator=generator) / len(mean) ** 0.5)
    encoder, bias, decoder = (value.requires_grad_() for value in (start / ACTIVE, torch.zeros(features), start))
    optimiser = torch.optim.Adam([encoder, bias, decoder], LEARNING_RATE, fused=True)
    for step in range(STEPS):
        batch = centred[torch.randint(len(centred), (BATCH,), generator=generator)]
        current = Dictionary(0 * mean, encoder, bias, functional.normalize(decoder))
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - step / STEPS))
        optimiser.zero_grad()
        (current.decode(current.encode(batch)) - batch).square().sum(1).mean().backward()
        optimiser.step()
    return Dictionary(mean, encoder.detach(), bias.detach() * scale, functional.normalize(decoder.detach()))
