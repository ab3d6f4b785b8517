"""What comes after each sequence's history."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from tppnri import ops
from tppnri.events import Events
from tppnri.events.ragged import owners
from tppnri.forecasting.process import FittedProcess, select_states, waiting_steps
from tppnri.forecasting.simulation import begun, draw, refuse_beyond
from tppnri.ops.fitted import Drawn

# The next event's distribution is integrated over waits that grow geometrically, a block of them at a time.
GROWTH, WAITS_PER_BLOCK, MOST_BLOCKS = 1.15, 16, 24
FIRST_WAIT = 0.02  # of the present mean wait or the fastest timescale, whichever is shorter
NEGLIGIBLE = 1e-7
INTERVAL = (0.025, 0.975)
MAX_DRAWN_EVENTS = 500_000_000


class Prediction(NamedTuple):
    """`sequences` has a row per sequence, and `types` one per sequence and modelled type."""

    sequences: pd.DataFrame  # sequence, now, type, probability, median_wait, median_time, probability_none
    types: pd.DataFrame  # sequence, type, probability; with a horizon also expected, count_low, count_high


def predict(
    process: FittedProcess, history: Events, horizon: float | None, draws: int, rng: np.random.Generator
) -> Prediction:
    history = begun(history)
    if horizon is not None:
        cure = "Ask for a shorter horizon, fewer draws or fewer sequences."
        refuse_beyond(process, len(history) * draws, horizon, MAX_DRAWN_EVENTS, cure)
    values_per_type = max(WAITS_PER_BLOCK, len(process.fit.weights.rate), 0 if horizon is None else draws)
    groups = process.groups(history, history.num_types * values_per_type)
    parts = [_predict(process, group, horizon, draws, rng) for group in groups]
    return Prediction(*(pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)))


def _predict(
    process: FittedProcess, history: Events, horizon: float | None, draws: int, rng: np.random.Generator
) -> Prediction:
    names, state, now = np.array(history.sequence_labels, object), process.final_state(history), history.ends
    probability, median_wait, never = _next_event(process, names, state)
    labels = np.array(process.labels, object)
    by_sequence = {
        "sequence": names,
        "now": now,
        "type": labels[probability.argmax(1)],
        "probability": probability.max(1),
        "median_wait": median_wait,
        "median_time": now + median_wait,
        "probability_none": never,
    }
    by_type = {"probability": probability}
    if horizon is not None:
        wait = torch.full((len(names), 1), horizon / process.fit.time_unit, dtype=torch.float64)
        integral = process.op.read(
            waiting_steps(wait), process.fit.log_base_of(history.sequence_labels), state
        ).integral
        by_sequence["probability_none_in_horizon"] = integral.double().sum(1).neg().exp().numpy()
        counts = np.concatenate(
            [
                _count(sample, len(labels))
                for sample in draw(process, history.sequence_labels, state, draws, horizon, rng)
            ]
        ).reshape(len(names), draws, len(labels))
        low, high = np.quantile(counts, INTERVAL, axis=1, method="inverted_cdf")
        by_type |= {"expected": counts.mean(1), "count_low": low, "count_high": high}

    modelled = ~process.fit.inputs
    keys = {"sequence": np.repeat(names, modelled.sum()), "type": np.tile(labels[modelled], len(names))}
    columns = {name: values[:, modelled].ravel() for name, values in by_type.items()}
    return Prediction(pd.DataFrame(by_sequence), pd.DataFrame(keys | columns))


def _count(sample: Drawn, types: int) -> np.ndarray:
    cells = owners(sample.offsets.numpy()) * types + sample.types.numpy()
    return np.bincount(cells, minlength=len(sample.capped) * types).reshape(-1, types)


def _next_event(process: FittedProcess, names: np.ndarray, state: ops.State) -> tuple[np.ndarray, ...]:
    """Each type's probability of coming next, the median wait (infinite if half of the time none comes), and the
    probability that none ever does."""
    zero = torch.zeros(len(names), dtype=torch.float64)
    log_base = process.fit.log_base_of(names.tolist())
    present = process.op.read(waiting_steps(zero[:, None]), log_base, state).log_intensity
    fastest = present.double().logsumexp(1).exp().clamp(min=max(float(process.fit.weights.rate.max()), 1e-3))
    growth = GROWTH ** torch.arange(WAITS_PER_BLOCK, dtype=torch.float64)

    probability, median = torch.zeros(present.shape, dtype=torch.float64), torch.full_like(zero, torch.inf)
    hazard, waited, rows = zero.clone(), zero.clone(), torch.arange(len(names))
    for block in range(MOST_BLOCKS):
        dt = FIRST_WAIT / fastest[rows, None] * growth * GROWTH ** (block * WAITS_PER_BLOCK)
        trace = process.op.read(waiting_steps(dt), log_base[rows], state)
        by_type = trace.integral.double().nan_to_num().clamp(min=0).reshape(*dt.shape, -1)
        added = by_type.sum(2)
        before = torch.cat([hazard[rows, None], added[:, :-1]], 1).cumsum(1)
        comes = (-before).exp() * -torch.expm1(-added)
        probability[rows] += (by_type * (comes / added).nan_to_num()[..., None]).sum(1)
        passes_half = (before < np.log(2)) & (before + added >= np.log(2))
        crossing = waited[rows, None] + dt.cumsum(1) - dt * (1 - (np.log(2) - before) / added)
        median[rows] = median[rows].minimum(crossing.where(passes_half, torch.inf).amin(1))
        hazard[rows] += added.sum(1)
        waited[rows] += dt.sum(1)
        open_rows = hazard[rows] < -np.log(NEGLIGIBLE)
        if not open_rows.any():
            break
        rows, state = rows[open_rows], select_states(trace.state, open_rows)
    never = (-hazard).exp()
    return probability.numpy(), median.numpy() * process.fit.time_unit, never.where(never > NEGLIGIBLE, 0).numpy()
