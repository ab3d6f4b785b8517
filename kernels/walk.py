"""Walks whole sequences in one launch. The grid is groups of sequences by slices of the targets.

Group g takes sequences g, g + groups and so on, in that order. Nothing on the host looks at the steps, so a step that
makes no sense is skipped here, and its integral is NaN.
"""

import triton
import triton.language as tl
from tppnri.kernels import default, paper
from tppnri.kernels.layout import Sequence, Step, Sums, copy_state

from tppnri.ops import types as limits

MAX_DURATION = tl.constexpr(limits.MAX_DURATION)

# Batches are often views, and Triton would compile again for every alignment of theirs and for some sizes.
_VARYING = [
    *("dt", "observed", "scored", "applied", "offsets", "mask", "elapsed", "clock"),
    *("hidden_stride", "message_stride", "gate_stride", "base_stride", "num_steps", "sequences", "types", "width"),
]


@triton.jit
def _slice(weights, graph, strides, mask, types, width, index):
    first = tl.program_id(1) * width
    message_weight, update_gate = graph[0] + index * strides[0], graph[1] + index * strides[1]
    log_base = graph[2] + index * strides[2]
    return Sequence(
        weights, message_weight, update_gate, log_base, mask, types, first, tl.minimum(first + width, types)
    )


@triton.jit
def _bounds(offsets, index, num_steps):
    return tl.maximum(tl.load(offsets + index), 0), tl.minimum(tl.load(offsets + index + 1), num_steps)


@triton.jit
def _step(sequence, steps, at, elapsed, clock):
    """The step, whether it makes sense, and the two float64 times after it."""
    dt, scored, applied = tl.load(steps[0] + at), tl.load(steps[2] + at), tl.load(steps[3] + at)
    sound = (dt >= 0) & (dt.to(tl.float32) <= MAX_DURATION) & (scored < sequence.types) & (applied < sequence.types)
    dt, scored, applied = tl.where(sound, dt, 0), tl.where(sound, scored, -1), tl.where(sound, applied, -1)
    scored = tl.where(tl.load(sequence.mask + scored, scored >= 0, 1) == 0, scored, -1)
    watched = tl.where(tl.load(steps[1] + at) != 0, dt.to(tl.float32), 0)
    end, clock = elapsed + dt, clock + dt
    step = Step(watched, elapsed.to(tl.float32), end.to(tl.float32), clock.to(tl.float32), scored, applied.to(tl.int64))
    return step, sound, tl.where(applied >= 0, 0, end), clock


@triton.jit(do_not_specialize=_VARYING)
def forward(
    dt, observed, scored, applied, offsets, mask, elapsed, clock,
    hidden, graph, weights,
    hidden_stride: tl.int64, message_stride: tl.int64, gate_stride: tl.int64, base_stride: tl.int64,
    num_steps: tl.int64, sequences: tl.int64, types: tl.int32, width: tl.int32,
    log_intensities, integrals, final_hidden, final_elapsed, final_clock,
    PAPER: tl.constexpr, SHAPE: tl.constexpr,
):  # fmt: skip
    """Each slice writes its share of the two terms to a row of its own. The final state is the working memory."""
    steps, terms = (dt, observed, scored, applied), tl.program_id(1) * num_steps
    index = tl.program_id(0).to(tl.int64)
    while index < sequences:
        sequence = _slice(weights, graph, (message_stride, gate_stride, base_stride), mask, types, width, index)
        state = final_hidden + index * types * SHAPE.size
        copy_state(sequence, hidden + index * hidden_stride, state, SHAPE)
        since, now = tl.load(elapsed + index), tl.load(clock + index)
        at, stop = _bounds(offsets, index, num_steps)
        while at < stop:
            step, sound, since, now = _step(sequence, steps, at, since, now)
            tl.debug_barrier()
            log_intensity = tl.full([SHAPE.targets], 0, tl.float32)
            integral = log_intensity
            first = sequence.first
            while first < sequence.stop:
                tile = (paper.read if PAPER else default.read)(sequence, step, state, first, SHAPE)
                log_intensity += tl.where(first + tl.arange(0, SHAPE.targets) == step.scored, tile[0], 0)
                integral += tile[1]
                first += SHAPE.targets
            tl.store(log_intensities + terms + at, tl.sum(log_intensity))
            tl.store(integrals + terms + at, tl.where(sound, tl.sum(integral), float("nan")))
            if step.applied >= 0:
                (paper.apply if PAPER else default.apply)(sequence, step, state, state, False, SHAPE)
            at += 1
        tl.store(final_elapsed + index, since, tl.program_id(1) == 0)
        tl.store(final_clock + index, now, tl.program_id(1) == 0)
        index += tl.num_programs(0)


@triton.jit
def _slot(position, bits):
    """Where the tape keeps the state before a step, and how far apart the positions on that level are.

    Written in base 2**bits, a position's lowest digit that is not zero gives the level, and the place in that level.
    So each level holds evenly spaced states between two neighbours of the level above.
    """
    digits = (1 << bits) - 1
    skipped, spacing = position * 0, position * 0 + 1
    while (position > 0) & (position & digits == 0):
        position, skipped, spacing = position >> bits, skipped + digits, spacing << bits
    return skipped + (position & digits), spacing


@triton.jit(do_not_specialize=[*_VARYING, "d_log_intensity", "d_integral", "own_sums", "slots", "bits"])
def backward(
    dt, observed, scored, applied, offsets, mask, elapsed, clock,
    hidden, graph, weights,
    hidden_stride: tl.int64, message_stride: tl.int64, gate_stride: tl.int64, base_stride: tl.int64,
    num_steps: tl.int64, sequences: tl.int64, types: tl.int32, width: tl.int32,
    d_log_intensity, d_integral, d_hidden, d_graph, d_weights, own_sums: tl.int32, row: tl.int64,
    tape, tape_times, slots: tl.int64, bits: tl.int64,
    PAPER: tl.constexpr, SHAPE: tl.constexpr,
):  # fmt: skip
    """`d_hidden` comes as the gradient of the final state, and leaves as that of the initial one.

    Each group adds to its own copy of the other gradients, `row` elements after the previous group's, except where a
    bit of `own_sums` says that every sequence has its own entry of `d_graph`.
    """
    steps, group = (dt, observed, scored, applied), tl.program_id(0).to(tl.int64)
    state_size, pairs = types.to(tl.int64) * SHAPE.size, types.to(tl.int64) * types
    slot_size = state_size * SHAPE.taped
    tape += group * slots * slot_size
    tape_times += (group * tl.num_programs(1) + tl.program_id(1)) * slots * 2
    index = group
    while index < sequences:
        sequence = _slice(weights, graph, (message_stride, gate_stride, base_stride), mask, types, width, index)
        sums = Sums(
            d_hidden + index * state_size,
            d_graph[0] + tl.where(own_sums & 1 != 0, index * pairs, group * row),
            d_graph[1] + tl.where(own_sums & 2 != 0, index * pairs, group * row),
            d_graph[2] + tl.where(own_sums & 4 != 0, index * types, group * row),
            d_weights,
            group * row,
        )
        tl.debug_barrier()
        copy_state(sequence, hidden + index * hidden_stride, tape, SHAPE)
        tl.store(tape_times, tl.load(elapsed + index))
        tl.store(tape_times + 1, tl.load(clock + index))
        begin, stop = _bounds(offsets, index, num_steps)
        # From the state at `position`, which the tape holds, go on to `goal`, and then take back the last step left.
        position, goal, last = begin * 0, stop - begin, stop - begin - 1
        while last >= 0:
            tl.debug_barrier()
            at = tl.where(position < goal, position, last)
            slot, spacing = _slot(at, bits)
            next_slot = _slot(at + 1, bits)[0]
            state, next_state = tape + slot * slot_size, tape + next_slot * slot_size
            since, now = tl.load(tape_times + 2 * slot), tl.load(tape_times + 2 * slot + 1)
            step, _sound, since, now = _step(sequence, steps, begin + at, since, now)
            if position < goal:
                tl.store(tape_times + 2 * next_slot, since)
                tl.store(tape_times + 2 * next_slot + 1, now)
                if step.applied >= 0:
                    (paper.apply if PAPER else default.apply)(sequence, step, state, next_state, True, SHAPE)
                else:
                    copy_state(sequence, state, next_state, SHAPE)
                position += 1
            else:
                upstream = tl.load(d_log_intensity + begin + at), tl.load(d_integral + begin + at)
                _take_back(sequence, step, state, next_state, upstream, sums, PAPER, SHAPE)
                position, goal, last = last - spacing, last - 1, last - 1
        index += tl.num_programs(0)


@triton.jit
def _take_back(sequence, step, state, next_state, upstream, sums, PAPER: tl.constexpr, SHAPE: tl.constexpr):
    if step.applied >= 0:
        (paper.apply_gradient if PAPER else default.apply_gradient)(sequence, step, state, next_state, sums, SHAPE)
    first = sequence.first
    while first < sequence.stop:
        tl.debug_barrier()
        d_log_intensity = tl.where(first + tl.arange(0, SHAPE.targets) == step.scored, upstream[0], 0)
        (paper.read_gradient if PAPER else default.read_gradient)(
            sequence, step, state, first, d_log_intensity, upstream[1], sums, SHAPE
        )
        first += SHAPE.targets
