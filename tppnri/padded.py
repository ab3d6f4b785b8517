"""The op on padded batches. Padding becomes steps that neither wait nor apply, so no shape depends on the values."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from tppnri.errors import InputError
from tppnri.ops import State, Terms
from tppnri.steps import NO_TYPE, Steps

_UNKNOWN_TYPE = 2**31 - 1


class PaddedTerms(NamedTuple):
    """Both terms are 0 at padding, and at a first event that is not scored."""

    log_intensity: Tensor  # [sequences, length]: of each event's type, just before it
    integral: Tensor  # [sequences, length]: of all intensities, over the gap before each event
    tail_integral: Tensor  # [sequences]
    hidden: Tensor | None  # [sequences, length, types, channels]: as the latest event up to each position left it
    state: State  # at the end of the tail

    @property
    def log_likelihood(self) -> Tensor:
        """One value per sequence, in nats."""
        return (self.log_intensity - self.integral).sum(1) - self.tail_integral


def as_steps(dt: Tensor, observed: Tensor, scored: Tensor, applied: Tensor) -> Steps:
    """From `[sequences, length]` tensors."""
    offsets = torch.arange(len(dt) + 1, device=dt.device) * dt.shape[1]
    return Steps(dt.flatten(), observed.flatten(), scored.flatten(), applied.flatten(), offsets)


def run_padded(
    run: Callable[[Steps, State | None], Terms],
    gaps: Tensor,
    types: Tensor,
    present: Tensor | None,
    tail: Tensor | float,
    score_first: bool,
    keep_hidden: bool,
    state: State | None,
) -> PaddedTerms:
    present = torch.ones_like(gaps, dtype=torch.bool) if present is None else present.bool()
    if gaps.dim() != 2 or not gaps.shape == types.shape == present.shape:
        shapes = ", ".join(str(list(x.shape)) for x in (gaps, types, present))
        raise InputError(f"gaps, types and present must have one shape, [sequences, length], but have {shapes}.")
    if types.is_floating_point():
        raise InputError("types must be whole numbers, counted from 0. Are gaps and types swapped?")
    tail = tail.to(gaps.device) if isinstance(tail, Tensor) else gaps.new_full((), tail, dtype=torch.float64)
    if tail.shape not in ((), gaps.shape[:1]):
        raise InputError(f"tail must be one number, or one for each of the {len(gaps)} sequences.")

    counted = present if score_first else present & (present.cumsum(1) > 1)
    # A negative type would pass for a step without an event, where the op refuses one that is too high.
    types = types.int().masked_fill(types < 0, _UNKNOWN_TYPE)
    columns = (
        torch.cat([gaps.double().where(present, 0), tail.double().expand(len(gaps))[:, None]], 1),
        pad(counted, (0, 1), value=True),
        *(pad(types.where(kept, NO_TYPE), (0, 1), value=NO_TYPE) for kept in (counted, present)),
    )
    # Only a call's final state has a gradient, so hidden states take one call per position.
    pieces = list(zip(*(column.split(1, 1) for column in columns), strict=True)) if keep_hidden else [columns]
    results = []
    for piece in pieces:
        terms = run(as_steps(*piece), state)
        state = terms.state
        results.append((terms.log_intensity.view_as(piece[0]), terms.integral.view_as(piece[0]), state.hidden))
    log_intensities, integrals, states = zip(*results, strict=True)
    log_intensity, integral = torch.cat(log_intensities, 1), torch.cat(integrals, 1)
    hidden = torch.stack(states, 1)[:, :-1] if keep_hidden else None
    return PaddedTerms(log_intensity[:, :-1], integral[:, :-1], integral[:, -1], hidden, terms.state)
