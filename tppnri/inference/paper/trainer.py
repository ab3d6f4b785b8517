"""The parameters of the paper variant, and one step of Algorithm 1."""

import copy
import math
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from tppnri import ops, ranks
from tppnri.events import Events
from tppnri.events.ragged import inner_gaps
from tppnri.inference.options import FitOptions
from tppnri.inference.pairs import every_pair
from tppnri.inference.paper.pieces import Pieces
from tppnri.inference.paper.posterior import EdgePosterior
from tppnri.nn import MessagePassingTPP
from tppnri.steps import Steps

SPARSE_PRIOR = 0.2
LEARNING_RATE, BATCHES_PER_EPOCH = 0.005, 63  # the paper's, on its benchmark
FAST_LEARNING_RATE = 0.05  # for the log of the decay, which has much further to go
EVENTS_PER_UNIT = 100  # the time unit is the longest sequence, or the time of this many events if that is shorter
KEEP_LOGIT = 2.0  # at the start, an event replaces an eighth of another type's state
GAPS_PER_TIMESCALE = 10  # the decay starts at this many median gaps
ADAM_SETTINGS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0, "fused": True}
ADAM_SETTINGS |= {"amsgrad": False, "max_exp_avg_sqs": [], "maximize": False}


class Trainer:
    """Holds the model and the posterior on the events' device. `step` never waits for that device."""

    def __init__(self, events: Events, train: Events, options: FitOptions) -> None:
        """All `events` set the clocks and the time unit, but only `train` sets the starting values."""
        self.options, self.device = options, torch.device(events.device)
        origins = events.timeline(options.seed).origins
        self._origins = dict(zip(events.sequence_labels[::-1], origins[::-1], strict=True))  # a label's first counts
        longest = float(np.nanmax(events.ends - origins))
        self.time_unit = min(longest, EVENTS_PER_UNIT * events.observed_time / events.num_scored)
        self._clock_scale = self.time_unit / longest  # the paper scales the cell's input to [0, 1]
        self._lowest_log_rate = math.log(self.time_unit / options.max_lag) if options.max_lag else -math.inf
        self.mask = torch.from_numpy(options.inputs).to(self.device)

        pairs = every_pair(events.num_types)
        self.posterior = EdgePosterior(np.nan_to_num(options.prior.at(*pairs), nan=SPARSE_PRIOR), options.known(*pairs))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(options.seed)
            self.module = MessagePassingTPP(events.num_types, options.hidden_size, "paper")
        self._start_from_rates(train)
        self._start_with_exciting_messages()
        self._everything = nn.ModuleList([self.module, self.posterior]).to(self.device)

        log_rate = self.module.network.log_rate
        others: list[Tensor] = [weight for weight in self.module.parameters() if weight is not log_rate]
        self._groups: list[list[Tensor]] = [others, [log_rate], [self.posterior.logit]]
        # Adam's state, for its function: the class imports torch's compiler, which takes a second.
        self._moments: list[dict[str, Any]] = [
            {
                "exp_avgs": [torch.zeros_like(weight) for weight in group],
                "exp_avg_sqs": [torch.zeros_like(weight) for weight in group],
                "state_steps": [weight.new_zeros(()) for weight in group],
            }
            for group in self._groups
        ]
        self._generator = torch.Generator(self.device).manual_seed(options.seed)

    @torch.no_grad()
    def _start_from_rates(self, events: Events) -> None:
        rates = (events.scored_counts + 0.5) * self.time_unit / events.observed_time
        self.module.log_base.copy_(torch.from_numpy(np.log(rates)))
        gaps = inner_gaps(events.times, events.offsets)
        timescale = GAPS_PER_TIMESCALE * np.median(gaps[gaps > 0]) if gaps.any() else self.time_unit
        self.module.network.log_rate.fill_(max(math.log(self.time_unit / timescale), self._lowest_log_rate))

    @torch.no_grad()
    def _start_with_exciting_messages(self) -> None:
        """An empty message also updates its target, so from a random start "no edge" may come to mean the effect."""
        weights, size = self.module.network.weights(), self.options.hidden_size  # views of the parameters
        assert isinstance(weights, ops.PaperWeights)
        weights.readout.abs_()
        weights.message_bias.fill_(1)
        weights.affect_input[2 * size :].add_(torch.eye(size))
        weights.affect_hidden_bias.zero_()
        weights.affect_input_bias.zero_()[size : 2 * size] = KEEP_LOGIT

    def pieces(self, parts: Events) -> Pieces:
        """The steps of any split or cut of the events, on the clocks of the sequences that they come from."""
        clock = parts.timeline(self.options.seed).origins - [self._origins[label] for label in parts.sequence_labels]
        clock = np.nan_to_num(clock).clip(min=0) / self.time_unit
        return Pieces(parts.steps(self.time_unit, self.options.seed), torch.from_numpy(clock).to(self.device))

    def weights(self) -> ops.PaperWeights:
        weights = self.module.network.weights()
        assert isinstance(weights, ops.PaperWeights)
        return weights._replace(self_input=weights.self_input * self._clock_scale)

    def log_likelihood(self, pieces: Pieces, graph: Tensor) -> Tensor:
        """Of all the pieces together, in `time_unit`."""
        weights, log_base = self.weights(), self.module.log_base
        state = empty_state(pieces.clock, len(log_base), self.options.hidden_size)
        return ops.log_likelihood(
            pieces.steps, weights, graph, None, log_base, state, self.mask, self.options.backend
        ).sum()

    def run(self, steps: Steps, state: ops.State) -> ops.Terms:
        """On the posterior mean."""
        graph, log_base = self.posterior.mean(), self.module.log_base
        return ops.run(steps, self.weights(), graph, None, log_base, state, self.mask, self.options.backend)

    def step(self, batch: Pieces, batches_per_epoch: int, events_per_epoch: int, pace: float = 1.0) -> Tensor:
        """Lines 4 to 8 of Algorithm 1, at `pace` times the learning rates. Returns the estimated ELBO per event.

        `batch` is this rank's share, which may be empty. All ranks draw the same graphs and take the same step.
        """
        self._everything.zero_grad()
        logit, samples = self.posterior.logit, self.options.samples
        noise = torch.rand(samples, *logit.shape, generator=self._generator, device=self.device)
        elbo = logit.new_zeros(())
        for uniform in noise:  # one pass per sample keeps the graph shared by the batch, and memory as for one
            log_likelihood = self.log_likelihood(batch, self.posterior.sample(uniform)) if len(batch.clock) else 0
            divergence = self.posterior.divergence() / ranks.count()
            share = (batches_per_epoch * log_likelihood - divergence) / (samples * events_per_epoch)
            share.neg().backward()
            elbo += share.detach()
        if ranks.count() > 1:
            elbo = self._add_up_gradients(elbo)
        # One long gap can give a gradient that would fill Adam's second moments for thousands of steps.
        nn.utils.clip_grad_norm_(self._everything.parameters(), 10.0, foreach=True)
        rates = LEARNING_RATE, FAST_LEARNING_RATE, edge_learning_rate(batches_per_epoch)
        with torch.no_grad():
            for group, moments, rate in zip(self._groups, self._moments, rates, strict=True):
                adam(group, [cast(Tensor, weight.grad) for weight in group], **moments, lr=rate * pace, **ADAM_SETTINGS)
            self.module.network.log_rate.clamp_(min=self._lowest_log_rate)
        return elbo

    def _add_up_gradients(self, elbo: Tensor) -> Tensor:
        """In one exchange, along with the ELBO."""
        weights = list(self._everything.parameters())
        own = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
        total = ranks.add_up(torch.cat([part.flatten() for part in (*own, elbo)]))
        for weight, gradient in zip(weights, total[:-1].split([part.numel() for part in own]), strict=True):
            weight.grad = gradient.view_as(weight)
        return total[-1]

    def snapshot(self) -> dict[str, Any]:
        """A copy of all that later steps depend on."""
        return copy.deepcopy(
            {
                "parameters": dict(self._everything.state_dict()),
                "moments": self._moments,
                "generator": self._generator.get_state(),
            }
        )

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._everything.load_state_dict(snapshot["parameters"])
        for own, saved in zip(self._moments, snapshot["moments"], strict=True):
            for name, tensors in saved.items():
                own[name] = [tensor.to(self.device, copy=True) for tensor in tensors]
        self._generator.set_state(snapshot["generator"])


def edge_learning_rate(batches_per_epoch: int) -> float:
    """Moves the logits as far in an epoch as the paper does. Faster ones overfit, in the score as in the graph."""
    return float(np.clip(LEARNING_RATE * BATCHES_PER_EPOCH / batches_per_epoch, LEARNING_RATE, FAST_LEARNING_RATE))


def empty_state(clock: Tensor, types: int, hidden_size: int) -> ops.State:
    hidden = torch.zeros((), device=clock.device).expand(len(clock), types, hidden_size)
    return ops.State(hidden, torch.zeros_like(clock), clock)
