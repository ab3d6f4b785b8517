"""The paper variant, forward and backward. One program has all targets, since each needs the source's state.

`w` and `d_w` are pointers laid out as `packing.Packed`: the weights, and the sums of their gradients.
"""

import triton
import triton.language as tl
from tppnri.kernels.layout import add_to, is_modelled, tile_of
from tppnri.kernels.numerics import at_least, capped_exp, mean_decay, tanh
from tppnri.kernels.packing import FIRST_BLOCK, Packed

RESET, KEEP, CANDIDATE = map(tl.constexpr, range(3))
RATE, READOUT, MESSAGE_SOURCE, MESSAGE_TARGET, MESSAGE_BIAS = (
    tl.constexpr(FIRST_BLOCK[name]) for name in ("rate", "readout", "message_source", "message_target", "message_bias")
)
SELF_CELL, AFFECT_CELL = (
    tl.constexpr(tuple(FIRST_BLOCK[f"{cell}_{part}"] for part in ("input", "hidden", "input_bias", "hidden_bias")))
    for cell in ("self", "affect")
)


@triton.jit
def _row(w, block, SHAPE: tl.constexpr):
    return w.vectors + tl.arange(0, SHAPE.channels) + block * SHAPE.channels


@triton.jit
def _square(matrices, block, SHAPE: tl.constexpr):
    channel = tl.arange(0, SHAPE.channels)
    return matrices + (channel[:, None] * SHAPE.channels + channel) + block * SHAPE.channels * SHAPE.channels


@triton.jit
def _vector(w, block, SHAPE: tl.constexpr):
    return tl.load(_row(w, block, SHAPE))


@triton.jit
def _add(pointer, value):
    tl.store(pointer, tl.load(pointer) + value)


@triton.jit
def _own_sums(sums):
    d_w = sums.weights
    return Packed(d_w.matrices + sums.group, d_w.transposed, d_w.vectors + sums.group, d_w.slope + sums.group)


@triton.jit
def _linear(x, w, block, SHAPE: tl.constexpr):
    """Of the clock, of a vector, or of each row of a tile."""
    if len(x.shape) == 0:
        y = x * _vector(w, block, SHAPE)
    elif len(x.shape) == 1:
        y = tl.sum(tl.load(_square(w.matrices, block, SHAPE)) * x[None, :], 1)
    else:
        y = tl.dot(x, tl.load(_square(w.transposed, block, SHAPE)), input_precision="ieee")
    return y


@triton.jit
def _linear_gradient(d_y, x, w, d_w, block, SHAPE: tl.constexpr):
    """Adds to the weights' gradient, and returns that of `x`."""
    if len(x.shape) == 0:
        _add(_row(d_w, block, SHAPE), d_y * x)
        d_x = x * 0
    elif len(x.shape) == 1:
        _add(_square(d_w.matrices, block, SHAPE), d_y[:, None] * x[None, :])
        d_x = tl.sum(tl.load(_square(w.matrices, block, SHAPE)) * d_y[:, None], 0)
    else:
        # With one operand for all gates the compiler holds it in registers, and spills. Hence a negligible addend.
        apart = x + block * 1e-37
        _add(_square(d_w.matrices, block, SHAPE), tl.dot(tl.trans(d_y), apart, input_precision="ieee"))
        d_x = tl.dot(d_y, tl.load(_square(w.matrices, block, SHAPE)), input_precision="ieee")
    return d_x


@triton.jit
def _gates(x, w, weights, biases, SHAPE: tl.constexpr):
    """One side's share of reset, keep and candidate. In a row, so that only one operand fills registers at a time."""
    return [_linear(x, w, weights + gate, SHAPE) + _vector(w, biases + gate, SHAPE) for gate in (0, 1, 2)]


@triton.jit
def _gate_gradient(d_input, d_state, x, hidden, w, d_w, CELL: tl.constexpr, gate, SHAPE: tl.constexpr):
    _add(_row(d_w, CELL[2] + gate, SHAPE), tl.sum(d_input, 0) if len(hidden.shape) == 2 else d_input)
    _add(_row(d_w, CELL[3] + gate, SHAPE), tl.sum(d_state, 0) if len(hidden.shape) == 2 else d_state)
    d_x = _linear_gradient(d_input, x, w, d_w, CELL[0] + gate, SHAPE)
    return d_x, _linear_gradient(d_state, hidden, w, d_w, CELL[1] + gate, SHAPE)


@triton.jit
def _gru(x, hidden, w, CELL: tl.constexpr, SHAPE: tl.constexpr):
    """The new state, and what its gradient needs."""
    from_hidden = _gates(hidden, w, CELL[1], CELL[3], SHAPE)
    from_input = _gates(x, w, CELL[0], CELL[2], SHAPE)
    reset, keep = tl.sigmoid(from_input[0] + from_hidden[0]), tl.sigmoid(from_input[1] + from_hidden[1])
    candidate = tanh(from_input[2] + reset * from_hidden[2])
    return candidate + keep * (hidden - candidate), (reset, keep, candidate, from_hidden[2])


@triton.jit
def _gru_gradient(d_new, x, hidden, gates, w, d_w, CELL: tl.constexpr, SHAPE: tl.constexpr):
    reset, keep, candidate, recurrent = gates
    d_candidate = d_new * (1 - keep) * (1 - candidate * candidate)
    d_keep = d_new * (hidden - candidate) * keep * (1 - keep)
    d_reset = d_candidate * recurrent * reset * (1 - reset)
    d_x, d_hidden = _gate_gradient(d_candidate, d_candidate * reset, x, hidden, w, d_w, CELL, CANDIDATE, SHAPE)
    d_hidden += d_new * keep
    more = _gate_gradient(d_keep, d_keep, x, hidden, w, d_w, CELL, KEEP, SHAPE)
    d_x, d_hidden = d_x + more[0], d_hidden + more[1]
    more = _gate_gradient(d_reset, d_reset, x, hidden, w, d_w, CELL, RESET, SHAPE)
    return d_x + more[0], d_hidden + more[1]


@triton.jit
def _source_row(step, state, SHAPE: tl.constexpr):
    channel = tl.arange(0, SHAPE.channels)
    return state + step.applied * SHAPE.size + channel, channel < SHAPE.size


@triton.jit
def _source(w, step, state, SHAPE: tl.constexpr):
    """Equations 8 to 10 for the type that is applied, and its part of every message."""
    at, mask = _source_row(step, state, SHAPE)
    decay = tl.exp(-_vector(w, RATE, SHAPE) * step.end)
    hidden = tl.load(at, mask, 0) * decay
    own, gates = _gru(step.clock, hidden, w, SELF_CELL, SHAPE)
    return decay, hidden, own, gates, _linear(own, w, MESSAGE_SOURCE, SHAPE) + _vector(w, MESSAGE_BIAS, SHAPE)


@triton.jit
def _recorded(sequence, next_state, index: tl.constexpr, SHAPE: tl.constexpr):
    return next_state + (1 + index) * sequence.types * SHAPE.size


@triton.jit
def apply(sequence, step, state, next_state, RECORD: tl.constexpr, SHAPE: tl.constexpr):
    """`next_state` may be `state`. With RECORD, it is followed by five more [D, H] arrays for `apply_gradient`."""
    w, row = sequence.weights, step.applied * sequence.types
    decay, _, own, _, from_source = _source(w, step, state, SHAPE)
    first = sequence.first
    while first < sequence.stop:
        target, exists, at, mask = tile_of(sequence, first, SHAPE.size, SHAPE)
        weight = tl.load(sequence.message_weight + row + target, exists, 0)[:, None]
        gate = tl.load(sequence.update_gate + row + target, exists, 0)[:, None]
        hidden = tl.load(state + at, mask, 0) * decay
        content = tanh(from_source + _linear(hidden, w, MESSAGE_TARGET, SHAPE))
        affected, gates = _gru(weight * content, hidden, w, AFFECT_CELL, SHAPE)
        if RECORD:
            tl.store(_recorded(sequence, next_state, 4, SHAPE) + at, content, mask)
            for index in tl.static_range(4):
                tl.store(_recorded(sequence, next_state, index, SHAPE) + at, gates[index], mask)
        hidden += gate * (affected - hidden)
        tl.debug_barrier()
        tl.store(next_state + at, tl.where(target[:, None] == step.applied, own, hidden), mask)
        first += SHAPE.targets


@triton.jit
def apply_gradient(sequence, step, state, next_state, sums, SHAPE: tl.constexpr):
    w, d_w, row = sequence.weights, _own_sums(sums), step.applied * sequence.types
    decay = tl.exp(-_vector(w, RATE, SHAPE) * step.end)
    d_from_source = tl.full([SHAPE.channels], 0, tl.float32)
    d_log_decay = d_from_source
    first = sequence.first
    while first < sequence.stop:
        target, exists, at, mask = tile_of(sequence, first, SHAPE.size, SHAPE)
        others = mask & (target != step.applied)[:, None]
        weight = tl.load(sequence.message_weight + row + target, exists, 0)[:, None]
        gate = tl.load(sequence.update_gate + row + target, exists, 0)[:, None]
        hidden = tl.load(state + at, mask, 0) * decay
        content = tl.load(_recorded(sequence, next_state, 4, SHAPE) + at, mask, 0)
        gates = [tl.load(_recorded(sequence, next_state, index, SHAPE) + at, mask, 0) for index in (0, 1, 2, 3)]
        _reset, keep, candidate, _recurrent = gates

        d_new = tl.load(sums.hidden + at, others, 0)
        add_to(sums.update_gate + row + target, tl.sum(d_new * (1 - keep) * (candidate - hidden), 1), exists)
        d_message, d_hidden = _gru_gradient(d_new * gate, weight * content, hidden, gates, w, d_w, AFFECT_CELL, SHAPE)
        add_to(sums.message_weight + row + target, tl.sum(d_message * content, 1), exists)
        d_content = d_message * weight * (1 - content * content)
        d_from_source += tl.sum(d_content, 0)
        d_hidden += d_new * (1 - gate)
        d_hidden += _linear_gradient(d_content, hidden, w, d_w, MESSAGE_TARGET, SHAPE)
        d_log_decay += tl.sum(d_hidden * hidden, 0)
        tl.debug_barrier()
        tl.store(sums.hidden + at, d_hidden * decay, others)
        first += SHAPE.targets

    _, source, own, own_gates, _ = _source(w, step, state, SHAPE)
    _add(_row(d_w, MESSAGE_BIAS, SHAPE), d_from_source)
    own_at, own_mask = _source_row(step, sums.hidden, SHAPE)
    d_own = tl.load(own_at, own_mask, 0) + _linear_gradient(d_from_source, own, w, d_w, MESSAGE_SOURCE, SHAPE)
    d_source = _gru_gradient(d_own, step.clock, source, own_gates, w, d_w, SELF_CELL, SHAPE)[1]
    _add(_row(d_w, RATE, SHAPE), -step.end * (d_log_decay + d_source * source))
    tl.debug_barrier()
    tl.store(own_at, d_source * decay, own_mask)


@triton.jit
def _ramp(sequence, step, hidden, target, exists, SHAPE: tl.constexpr):
    """Equation 12 at the step's end; its integral, taken from the higher end, and that by level and by slope."""
    slope = tl.load(sequence.weights.slope + target, exists, 0)
    level = tl.sum(hidden * _vector(sequence.weights, READOUT, SHAPE), 1)
    level += tl.load(sequence.log_base + target, exists, 0)
    change = slope * step.dt
    rise = at_least(change, 0.0)
    peak, d_peak = capped_exp(level + slope * step.start + rise)
    mean, d_mean = mean_decay(rise + (rise - change))
    by_level, by_steepness = d_peak * (step.dt * mean), peak * (step.dt * d_mean * step.dt)
    by_slope = tl.where(change < 0, by_level * step.start - by_steepness, by_level * step.end + by_steepness)
    return level + slope * step.end, peak * (step.dt * mean), by_level, by_slope


@triton.jit
def read(sequence, step, state, first, SHAPE: tl.constexpr):
    """A tile's log-intensities and integrals."""
    target, exists, at, mask = tile_of(sequence, first, SHAPE.size, SHAPE)
    log_intensity, integral, _, _ = _ramp(sequence, step, tl.load(state + at, mask, 0), target, exists, SHAPE)
    return log_intensity, tl.where(is_modelled(sequence, target, exists), integral, 0)


@triton.jit
def read_gradient(sequence, step, state, first, d_log_intensity, d_integral, sums, SHAPE: tl.constexpr):
    target, exists, at, mask = tile_of(sequence, first, SHAPE.size, SHAPE)
    hidden, modelled = tl.load(state + at, mask, 0), is_modelled(sequence, target, exists)
    _, _, by_level, by_slope = _ramp(sequence, step, hidden, target, exists, SHAPE)
    d_level = tl.where(modelled, d_log_intensity + d_integral * by_level, 0)
    add_to(sums.log_base + target, d_level, modelled)
    d_w = _own_sums(sums)
    add_to(d_w.slope + target, d_log_intensity * step.end + d_integral * by_slope, modelled)
    _add(_row(d_w, READOUT, SHAPE), tl.sum(d_level[:, None] * hidden, 0))
    add_to(sums.hidden + at, d_level[:, None] * _vector(sequence.weights, READOUT, SHAPE), mask)
