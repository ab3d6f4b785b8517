"""The log-likelihood of events under a fitted model, and how well the model describes them."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # loads its parts on first use

from tppnri.events import Events
from tppnri.forecasting.process import FittedProcess
from tppnri.inference import walk

MANY_WAITS = 100
BISECTIONS = 30


class GoodnessOfFit(NamedTuple):
    """Likelihoods are in nats per scored event, in the user's time unit."""

    log_likelihood: float
    no_edge_log_likelihood: float
    gain: float  # of the first over the second
    events: int  # scored
    ks_statistic: float  # of the rescaled waits of all types together
    p_value: float
    types: pd.DataFrame  # type, events, expected, gain (per event of that type), ks_statistic, p_value


class Comparison(NamedTuple):
    """Per type."""

    with_edges: np.ndarray  # the total log-likelihood
    without_edges: np.ndarray
    expected: np.ndarray  # events
    waits: list[np.ndarray]  # rescaled, one per scored event
    all_waits: np.ndarray  # of the types laid end to end, so that no type loses its unfinished last wait


class Terms(NamedTuple):
    """Per scored event, with the sequences laid end to end."""

    types: np.ndarray
    log_intensity: np.ndarray  # in the user's time unit
    rescaled_time: np.ndarray  # the integral of its type's intensity so far
    expected: np.ndarray  # [types]: the whole integral


def log_likelihood(process: FittedProcess, events: Events) -> float:
    return walk.log_likelihood(process.fit, events, process.seed, process.backend)


def compare(process: FittedProcess, events: Events) -> Comparison:
    return compare_terms(_terms(process, events), _terms(process.without_edges(), events), events.observed_time)


def compare_terms(terms: Terms, without_edges: Terms, observed_time: float) -> Comparison:
    size = len(terms.expected)
    counts = np.bincount(terms.types, minlength=size)
    by_type = np.bincount(terms.types, terms.log_intensity, size) - terms.expected
    no_edges = _refitted(without_edges, observed_time)

    # Rescaled by the true model, each type is a Poisson process of rate one. Joining the sequences keeps it so,
    # whereas dropping each one's unfinished last wait would favour short waits.
    in_type_order = terms.rescaled_time[np.argsort(terms.types, kind="stable")]
    waits = [np.diff(times, prepend=0) for times in np.split(in_type_order, np.cumsum(counts)[:-1])]
    joined = in_type_order + np.repeat(np.cumsum(terms.expected) - terms.expected, counts)
    return Comparison(by_type, no_edges, terms.expected, waits, np.diff(joined, prepend=0))


def goodness_of_fit(process: FittedProcess, events: Events) -> GoodnessOfFit:
    walk.count_scored(events, process.fit.inputs)
    return summarise(compare(process, events), process.labels, process.fit.inputs)


def summarise(comparison: Comparison, labels: tuple[str, ...], inputs: np.ndarray) -> GoodnessOfFit:
    by_type, no_edges, expected, waits, all_waits = comparison
    counts, count = np.array([len(sample) for sample in waits]), len(all_waits)
    ks_statistic, p_value = _test_exponential([*waits, all_waits])
    table = pd.DataFrame(
        {
            "type": labels,
            "events": counts,
            "expected": expected,
            "gain": (by_type - no_edges) / np.where(counts, counts, np.nan),
            "ks_statistic": ks_statistic[:-1],
            "p_value": p_value[:-1],
        }
    )
    model, baseline = float(by_type.sum() / count), float(no_edges.sum() / count)
    overall = float(ks_statistic[-1]), float(p_value[-1])
    return GoodnessOfFit(model, baseline, model - baseline, count, *overall, table[~inputs].reset_index(drop=True))


def _terms(process: FittedProcess, events: Events) -> Terms:
    fit, parts, expected = process.fit, [], np.zeros(events.num_types)
    for steps, scores in walk.scored_parts(fit, events, process.seed, process.backend, by_type=True):
        assert scores.compensator is not None and scores.totals is not None
        scored = steps.scored.numpy()
        at = np.flatnonzero((scored >= 0) & ~fit.inputs[scored])
        log_intensity = scores.log_intensity.numpy()[at].astype(float) - math.log(fit.time_unit)
        parts.append((scored[at], log_intensity, scores.compensator.numpy()[at] + expected[scored[at]]))
        expected = expected + scores.totals.numpy()
    types, log_intensity, rescaled_time = map(np.concatenate, zip(*parts, strict=True))
    return Terms(types, log_intensity, rescaled_time, expected)


def _refitted(terms: Terms, observed_time: float) -> np.ndarray:
    """Per type, the log-likelihood of `a * intensity + b`, with the best a, b >= 0 for these very events.

    Deleting edges alone would leave every rate too low, and flatter the edges. The best fit expects as many events
    as there are, which leaves one concave problem: what share of them goes to the first term.
    """
    size, types = len(terms.expected), terms.types
    counts = np.bincount(types, minlength=size)
    log_ratio = terms.log_intensity + np.log(observed_time) - np.log(terms.expected[types].clip(min=1e-300))
    excess = np.expm1(log_ratio.clip(max=600))  # of the shape's density over the uniform one
    share = np.full(size, 0.5)
    for halving in range(BISECTIONS):
        slope = np.bincount(types, excess / (1 + share[types] * excess), size)
        share += np.sign(slope) * 0.25 / 2**halving
    constant_rate = counts * (np.log(counts.clip(min=1) / observed_time) - 1)
    return np.asarray(constant_rate + np.bincount(types, np.log1p(share[types] * excess), size))


def _test_exponential(samples: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's Kolmogorov-Smirnov statistic against the unit exponential, and its p-value.

    The exact law takes a millisecond a type, so large samples get the limiting one, with a correction for their size.
    """
    counts, statistics = np.array([len(waits) for waits in samples]), np.full(len(samples), np.nan)
    for place in np.flatnonzero(counts):
        above = -np.expm1(-np.sort(samples[place])) - np.arange(counts[place]) / counts[place]
        statistics[place] = max(above.max(), 1 / counts[place] - above.min())
    root = np.sqrt(counts.clip(min=1))
    p_values = scipy.special.kolmogorov(root * statistics + 1 / (6 * root) + (root * statistics - 1) / (4 * root**2))
    if (few := (counts > 0) & (counts < MANY_WAITS)).any():
        p_values[few] = scipy.stats.kstwo.sf(statistics[few], counts[few])
    return statistics, p_values
