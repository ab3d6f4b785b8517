"""The default variant, forward and backward. Targets are independent, so several programs can share a sequence.

A tile is half a state's channels wide. The gradient of `rate` adds up per target, as [D, H].
"""

import triton
import triton.language as tl
from tppnri.kernels.layout import add_to, is_modelled, tile_of
from tppnri.kernels.numerics import (
    LOG_RATE_CAP,
    LOG_RATE_FLOOR,
    at_least,
    at_most,
    capped_exp,
    mean_decay,
    panel_pair,
    panel_range,
)


@triton.jit
def _rates(sequence, offset, SHAPE: tl.constexpr):
    channel = tl.arange(0, SHAPE.channels)
    return tl.load(sequence.weights.rate + offset + channel, channel < SHAPE.size // 2, 0)


@triton.jit
def apply(sequence, step, state, next_state, RECORD: tl.constexpr, SHAPE: tl.constexpr):
    """`next_state` may be `state`. The gradient needs no record."""
    w, row = sequence.weights, step.applied * sequence.types
    first = sequence.first
    while first < sequence.stop:
        target, exists, at, mask = tile_of(sequence, first, SHAPE.size // 2, SHAPE)
        weight = tl.load(sequence.message_weight + row + target, exists, 0)[:, None]
        kept = 1 - tl.load(sequence.update_gate + row + target, exists, 0)[:, None]
        for part in tl.static_range(2):
            half = part * (SHAPE.size // 2)
            hidden = tl.load(state + half + at, mask, 0) * tl.exp(-_rates(sequence, half, SHAPE) * step.end)
            response = tl.load(w.response + row * SHAPE.size + half + at, mask, 0)
            hidden = kept * hidden + weight * response + tl.load(w.common + half + at, mask, 0)
            tl.debug_barrier()
            tl.store(next_state + half + at, hidden, mask)
        first += SHAPE.targets


@triton.jit
def apply_gradient(sequence, step, state, next_state, sums, SHAPE: tl.constexpr):
    w, d_w, row = sequence.weights, sums.weights, step.applied * sequence.types
    first = sequence.first
    while first < sequence.stop:
        target, exists, at, mask = tile_of(sequence, first, SHAPE.size // 2, SHAPE)
        weight = tl.load(sequence.message_weight + row + target, exists, 0)[:, None]
        kept = 1 - tl.load(sequence.update_gate + row + target, exists, 0)[:, None]
        d_weight = tl.full([SHAPE.targets, SHAPE.channels], 0, tl.float32)
        d_kept = d_weight
        for part in tl.static_range(2):
            half = part * (SHAPE.size // 2)
            decay = tl.exp(-_rates(sequence, half, SHAPE) * step.end)
            hidden, d_new = tl.load(state + half + at, mask, 0) * decay, tl.load(sums.hidden + half + at, mask, 0)
            d_weight += d_new * tl.load(w.response + row * SHAPE.size + half + at, mask, 0)
            d_kept += d_new * hidden
            add_to(d_w.response + sums.group + row * SHAPE.size + half + at, d_new * weight, mask)
            add_to(d_w.common + sums.group + half + at, d_new, mask)
            add_to(d_w.rate + sums.group + half + at, -step.end * (d_new * kept * hidden), mask)
            tl.debug_barrier()
            tl.store(sums.hidden + half + at, d_new * kept * decay, mask)
        add_to(sums.message_weight + row + target, tl.sum(d_weight, 1), exists)
        add_to(sums.update_gate + row + target, -tl.sum(d_kept, 1), exists)
        first += SHAPE.targets


@triton.jit
def _log_intensity(base, excitation):
    """log(exp(base) + max(excitation, 0)), and that by base and by excitation."""
    floored = at_least(base, LOG_RATE_FLOOR)
    log_excitation = tl.where(excitation <= 0, 2 * LOG_RATE_FLOOR, tl.log(excitation))
    value = at_least(log_excitation, floored) + tl.log(1 + tl.exp(-tl.abs(floored - log_excitation)))
    by_base = tl.where(base < LOG_RATE_FLOOR, 0, tl.sigmoid(floored - log_excitation))
    return value, by_base, tl.where(excitation < 0, 0, tl.exp(at_most(-value, LOG_RATE_CAP)))


@triton.jit
def _tile(sequence, step, state, first, SHAPE: tl.constexpr):
    """Both halves of a tile with their rates and decays, and the parts of the intensity as the step ends."""
    half: tl.constexpr = SHAPE.size // 2
    target, exists, at, mask = tile_of(sequence, first, half, SHAPE)
    additive, logarithmic = tl.load(state + at, mask, 0), tl.load(state + half + at, mask, 0)
    rate, log_rate = _rates(sequence, 0, SHAPE), _rates(sequence, half, SHAPE)
    decay, log_decay = tl.exp(-rate * step.end), tl.exp(-log_rate * step.end)
    log_base = tl.load(sequence.log_base + target, exists, 0)
    base, excitation = log_base + tl.sum(logarithmic * log_decay, 1), tl.sum(additive * (rate * decay), 1)
    spent = tl.exp(-rate * step.start) * (rate * step.dt * mean_decay(rate * step.dt)[0])
    return (additive, rate, decay, spent, excitation), (logarithmic, log_rate, log_decay, log_base, base)


@triton.jit
def _at_nodes(logarithmic, log_rate, log_base, time):
    """Each channel's decay at the nodes, and the base term there with its derivative."""
    decay = tl.exp(-log_rate[:, None] * time[None, :])
    value, slope = capped_exp(log_base[:, None] + tl.dot(logarithmic, decay, input_precision="ieee"))
    return decay, value, slope


@triton.jit
def read(sequence, step, state, first, SHAPE: tl.constexpr):
    """A tile's log-intensities and integrals."""
    target, exists, _, _ = tile_of(sequence, first, SHAPE.size // 2, SHAPE)
    halves = _tile(sequence, step, state, first, SHAPE)
    additive, _, _, spent, excitation = halves[0]
    logarithmic, log_rate, _, log_base, base = halves[1]

    # The nodes integrate only the difference from the last value, so a short step after a long gap loses no digits.
    last_value = capped_exp(base)[0]
    integral = tl.sum(additive * spent, 1) + last_value * step.dt
    fastest = tl.max(log_rate)
    first_panel, last_panel, panel = panel_range(step.start, step.end, fastest)
    while (panel <= last_panel) & (step.dt > 0):
        time, weight = panel_pair(panel, first_panel, last_panel, step.start, step.end, fastest)
        integral += tl.sum((_at_nodes(logarithmic, log_rate, log_base, time)[1] - last_value[:, None]) * weight, 1)
        panel += 2
    return _log_intensity(base, excitation)[0], tl.where(is_modelled(sequence, target, exists), integral, 0)


@triton.jit
def read_gradient(sequence, step, state, first, d_log_intensity, d_integral, sums, SHAPE: tl.constexpr):
    half: tl.constexpr = SHAPE.size // 2
    target, exists, at, mask = tile_of(sequence, first, half, SHAPE)
    modelled = is_modelled(sequence, target, exists)
    mask &= modelled[:, None]
    halves = _tile(sequence, step, state, first, SHAPE)
    additive, rate, decay, spent, excitation = halves[0]
    logarithmic, log_rate, log_decay, log_base, base = halves[1]
    _, by_base, by_excitation = _log_intensity(base, excitation)
    d_base, d_excitation = d_log_intensity * by_base, (d_log_intensity * by_excitation)[:, None]

    add_to(sums.hidden + at, d_excitation * (rate * decay) + d_integral * spent, mask)
    by_rate = d_excitation * (decay - rate * decay * step.end) + d_integral * (step.dt * decay - step.start * spent)
    add_to(sums.weights.rate + sums.group + at, additive * by_rate, mask)

    d_logarithmic = d_base[:, None] * log_decay
    d_log_decay = d_logarithmic * step.end
    last_slope = capped_exp(base)[1]
    d_base += d_integral * (last_slope * step.dt)
    fastest = tl.max(log_rate)
    first_panel, last_panel, panel = panel_range(step.start, step.end, fastest)
    while (panel <= last_panel) & (step.dt > 0):
        time, weight = panel_pair(panel, first_panel, last_panel, step.start, step.end, fastest)
        node_decay, _value, slope = _at_nodes(logarithmic, log_rate, log_base, time)
        d_base += d_integral * tl.sum((slope - last_slope[:, None]) * weight, 1)
        d_node = slope * (d_integral * weight)
        d_logarithmic += tl.dot(d_node, tl.trans(node_decay), input_precision="ieee")
        d_log_decay += tl.dot(d_node, tl.trans(node_decay * time), input_precision="ieee")
        panel += 2
    add_to(sums.log_base + target, d_base, modelled)
    add_to(sums.hidden + half + at, d_logarithmic, mask)
    add_to(sums.weights.rate + sums.group + half + at, -logarithmic * d_log_decay, mask)
