"""A model for EasyTPP's runner. Importing this module makes `model_id: TPPNRI` known to it."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from tppnri import ops
from tppnri.errors import InputError
from tppnri.nn import MessagePassingTPP
from tppnri.padded import as_steps
from tppnri.steps import NO_TYPE

try:
    from easy_tpp.model.basemodel import BaseModel
except ImportError as error:
    raise ImportError('This needs EasyTPP 0.3 or newer. In a clone of tppnri: pip install ".[easytpp]"') from error

SPECS = {"variant": "default", "backend": "auto"}


class TPPNRI(BaseModel):
    """`MessagePassingTPP` on the complete graph, scored as EasyTPP does: without the first event and the tail.

    Reads `hidden_size` and, from `model_specs`, `variant` and `backend`. The integral is the op's, not a sampled one.
    """

    time_unit: Tensor

    def __init__(self, model_config: Any) -> None:
        super().__init__(model_config)
        specs = {**SPECS, **(model_config.model_specs or {})}
        if unknown := specs.keys() - SPECS.keys():
            raise InputError(f"TPPNRI has no model_specs.{min(unknown)}. It has {' and '.join(SPECS)}.")
        del self.layer_type_emb
        self.process = MessagePassingTPP(self.num_event_types, self.hidden_size, **specs)
        nn.init.constant_(self.process.log_base, -math.log(self.num_event_types))
        # The starting values suit gaps of order one. The runner measures the training set's typical gap.
        typical_gap = math.exp(getattr(model_config, "mean_log_inter_time", 0.0))
        self.register_buffer("time_unit", torch.tensor(typical_gap, dtype=torch.float64))
        self.register_buffer("adjacency", torch.ones(self.num_event_types, self.num_event_types), persistent=False)
        if self.event_sampler is not None:
            self.event_sampler.draw_next_time_one_step = self._draw_next_gaps
        self.to(self.device)

    def _terms(self, gaps: Tensor, types: Tensor, hidden: bool = False) -> Any:
        # EasyTPP's own mask is wrong for padding on the left. A first gap is not scored, and may hold anything.
        present = types != self.pad_token_id
        gaps = gaps.double().where(present.cumsum(1) > 1, 0) / self.time_unit
        return self.process.padded(gaps, types, self.adjacency, present, score_first=False, hidden=hidden)

    def loglike_loss(self, batch: Any = None, **kwargs: Any) -> tuple[Tensor, int]:
        """The negative log-likelihood of the batch, and the number of events that it scores."""
        _, gaps, types, _, _ = self.resolve_batch_inputs(batch, kwargs)
        count = int(((types != self.pad_token_id).sum(1) - 1).clamp(min=0).sum())
        return count * self.time_unit.log().float() - self._terms(gaps, types).log_likelihood.sum(), count

    def _states(self, gaps: Tensor, types: Tensor, last_only: bool) -> ops.State:
        """Just after each event, each as a sequence of its own. No intensity depends on the clock."""
        terms = self._terms(gaps, types, hidden=not last_only)
        hidden = terms.state.hidden if last_only else terms.hidden.flatten(0, 1)
        zero = hidden.new_zeros(len(hidden), dtype=torch.float64)
        return ops.State(hidden, zero, zero)

    @torch.no_grad()
    def compute_intensities_at_sample_times(
        self, time_seqs: Tensor, time_delta_seqs: Tensor, type_seqs: Tensor, sample_dtimes: Tensor, **kwargs: Any
    ) -> Tensor:
        """`[sequences, length, samples, types]`: the intensities `sample_dtimes` after each event, without gradient."""
        last_only = kwargs.get("compute_last_step_only", False)
        waits = sample_dtimes[:, -1:] if last_only else sample_dtimes.expand(*type_seqs.shape, -1)
        rising, order = (waits.double() / self.time_unit).flatten(0, 1).sort()
        nothing = torch.full_like(order, NO_TYPE)
        steps = as_steps(rising.diff(prepend=torch.zeros_like(rising[:, :1])), nothing >= 0, nothing, nothing)
        state = self._states(time_delta_seqs, type_seqs, last_only)
        trace = ops.trace(steps, *self.process.op_parameters(self.adjacency), state, backend=self.process.backend)
        intensities = trace.log_intensity.unflatten(0, order.shape).exp() / self.time_unit.float()
        return intensities.take_along_dim(order.argsort()[..., None], 1).unflatten(0, waits.shape[:2])

    @torch.no_grad()
    def _draw_next_gaps(
        self, times: Tensor, gaps: Tensor, types: Tensor, *_: Any, compute_last_step_only: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Exact draws and their weights. EasyTPP's thinning guesses a bound, which a rising intensity breaks."""
        draws, longest = self.gen_config.num_sample, self.gen_config.dtime_max
        state = self._states(gaps, types, compute_last_step_only)
        parameters = self.process.op_parameters(self.adjacency)
        duration = (longest / self.time_unit).expand(len(state.clock))
        waits = duration.repeat(draws, 1)
        for row, seed in zip(waits, torch.randint(2**62, (draws,)).tolist(), strict=True):
            drawn = ops.sample(duration, *parameters, state, backend=self.process.backend, max_events=1, seed=seed)
            row[drawn.capped] = drawn.times
        waits = (waits.T * self.time_unit).float().unflatten(0, (len(types), -1))
        return waits, torch.full_like(waits, 1 / draws)
