// The two kernels that walk whole sequences. A variant is a Block with:
//   tiles(), begin(), read(index, step, state) and apply(step, state);
// its gradient adds record(step, state, slot), apply_backward(step, slot, d_state),
//   read_backward(index, step, slot, d_state) and end_piece().
#pragma once

#include "block.h"

namespace tppnri::cuda {

constexpr int kResidentThreads = 512;  // on a multiprocessor, which leaves each of them 128 registers

template <class Variant, class Visit>
static TPPNRI_DEVICE void for_each_sequence(Variant& v, Visit visit) {
  const Task& task = v.task;
  for (v.part = v.slice; v.part < task.layout.parts; v.part += task.layout.slices) {
    for (v.sequence = v.group; v.sequence < task.problem.sequences; v.sequence += task.layout.groups) {
      v.begin();
      visit(task.problem.offsets[v.sequence], task.problem.offsets[v.sequence + 1]);
    }
  }
}

template <class Variant>
static TPPNRI_DEVICE State make_state(const Variant& v, int index, int count) {
  return State(v.task.later_tiles + (int64_t{blockIdx.x} * count + index) * (v.tiles() - 1) * v.threads());
}

// Between a state and one sequence's [D, H] table. A null table is all zeros.
template <class Variant>
static TPPNRI_DEVICE void load_state(const Variant& v, const float* table, State& state) {
  for (int tile = 0; tile < v.tiles(); ++tile) state.set(tile, table ? v.load_table(table, tile) : Quad{});
}

template <class Variant>
static TPPNRI_DEVICE void store_state(const Variant& v, const State& state, float* table) {
  for (int tile = 0; tile < v.tiles(); ++tile) v.store_table(table, tile, state.get(tile));
}

template <class T>
static TPPNRI_DEVICE T* table_of(const Block& v, T* tables) {
  return tables ? tables + v.sequence * v.types() * v.size() : nullptr;
}

// Between a state and [tiles, threads] Quads.
template <class Variant>
static TPPNRI_DEVICE void save(const Variant& v, const State& state, Quad* saved) {
  for (int tile = 0; tile < v.tiles(); ++tile) saved[int64_t{tile} * v.threads() + v.thread] = state.get(tile);
}

template <class Variant>
static TPPNRI_DEVICE void restore(const Variant& v, const Quad* saved, State& state) {
  for (int tile = 0; tile < v.tiles(); ++tile) state.set(tile, saved[int64_t{tile} * v.threads() + v.thread]);
}

template <class Variant>
static __global__ void __launch_bounds__(Variant::kMaxThreads, kResidentThreads / Variant::kMaxThreads)
    walk_forward(const __grid_constant__ Task task) {
  if (*task.invalid) return;
  Variant v(task);
  State state = make_state(v, 0, 1);
  for_each_sequence(v, [&](int64_t begin, int64_t end) {
    load_state(v, v.input(kHidden), state);
    for (int64_t index = begin; index < end; ++index) {
      const Step step = task.steps[index];
      v.read(index, step, state);
      if (step.applied >= 0) v.apply(step, state);
    }
    store_state(v, state, table_of(v, task.state.hidden));
  });
}

// Runs forward over a piece onto the tape, and straight back. A slot starts with the state before its step.
template <class Gradient>
static TPPNRI_DEVICE void there_and_back(Gradient& v, int64_t begin, int64_t end, State& state, State& d_state) {
  const Task& task = v.task;
  Quad* slot = task.tape + blockIdx.x * task.piece * task.slot_size;
  for (int64_t index = begin; index < end; ++index, slot += task.slot_size) {
    const Step step = task.steps[index];
    save(v, state, slot);
    if (step.applied >= 0) v.record(step, state, slot);
  }
  __syncthreads();
  for (int64_t index = end - 1; index >= begin; --index) {
    const Step step = task.steps[index];
    slot -= task.slot_size;
    if (step.applied >= 0) v.apply_backward(step, slot, d_state);
    v.read_backward(index, step, slot, d_state);
  }
  v.end_piece();
}

// Takes nothing from an earlier forward pass. A sequence that outgrows the tape goes piece by piece, from checkpoints.
template <class Gradient>
static __global__ void __launch_bounds__(Gradient::kMaxThreads, kResidentThreads / Gradient::kMaxThreads)
    walk_backward(const __grid_constant__ Task task) {
  if (*task.invalid) return;
  Gradient v(task);
  State d_state = make_state(v, 1, 2);
  // Pieces are counted from the end of their sequence, so the ends of all but its last piece lie at least a piece
  // apart, within a sequence and between sequences. That gives each its own place among N / piece + 1.
  const auto checkpoint = [&](int64_t piece_end) {
    return task.checkpoints + (piece_end / task.piece * task.layout.slices + v.slice) * v.tiles() * v.threads();
  };
  for_each_sequence(v, [&](int64_t begin, int64_t end) {
    State state = make_state(v, 0, 2);
    load_state(v, v.input(kHidden), state);
    int64_t index = begin;
    for (int64_t until = begin + (end - begin - 1) % task.piece + 1; index < until && until < end;
         until += task.piece) {
      save(v, state, checkpoint(until));
      for (; index < until; ++index) {
        const Step step = task.steps[index];
        if (step.applied >= 0) v.apply(step, state);
      }
    }
    load_state(v, table_of(v, task.d_final_hidden), d_state);
    for (int64_t until = end; until > begin; until -= task.piece) {
      there_and_back(v, until - task.piece > begin ? until - task.piece : begin, until, state, d_state);
      if (until - task.piece <= begin) break;
      restore(v, checkpoint(until - task.piece), state);
    }
    if (task.d_hidden) store_state(v, d_state, table_of(v, task.d_hidden));
  });
}

}  // namespace tppnri::cuda
