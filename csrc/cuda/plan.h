// How a call is divided among blocks, and how long its tape is. The host knows the numbers of sequences and steps,
// but no sequence's length.
#pragma once

#include <algorithm>

#include "walk.h"

namespace tppnri::cuda {

constexpr int kWarp = 32;
constexpr int kMaxSharedBytes = 64 * 1024;  // sm_75's limit

inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

// As many as are wanted and can be paid for, but at least one.
inline int64_t affordable(int64_t wanted, int64_t budget, int64_t bytes_each) {
  return std::max<int64_t>(1, std::min(wanted, budget / std::max<int64_t>(bytes_each, 1)));
}

// Enough blocks to fill the card once, or fewer if their copies of sums would exceed the budget.
template <class Variant>
Layout make_layout(const Problem& problem, int multiprocessors, int64_t budget, int64_t slice_bytes,
                   int64_t group_bytes) {
  Layout layout{};
  layout.pitch = problem.hidden_size | 1;
  const int64_t all_quads = divide_up(problem.types, kLanes);
  const int most_quads =
      std::min({Variant::kMaxQuads, Variant::kMaxThreads / problem.hidden_size, Variant::kMaxCells / layout.pitch});
  const int all_tiles = divide_up(all_quads, most_quads);
  layout.quads = divide_up(all_quads, all_tiles);
  layout.threads = layout.quads * problem.hidden_size;
  layout.tiles = problem.paper ? all_tiles : 1;
  layout.parts = problem.paper ? 1 : all_tiles;

  const int64_t resident = multiprocessors * (kResidentThreads / kWarp / divide_up(layout.threads, kWarp));
  layout.slices = affordable(std::min<int64_t>(layout.parts, resident), budget, slice_bytes);
  layout.groups = affordable(std::min(problem.sequences, resident / layout.slices), budget, group_bytes);
  return layout;
}

template <class Variant>
constexpr int shared_bytes(int cells) {
  return sizeof(typename Variant::Shared) + Variant::kCellArrays * cells * sizeof(Quad);
}

// Steps per piece. Most sequences should need only one, which saves a second run forward. Where the budget does not
// allow that, pieces never get so short that their checkpoints outgrow the tape: memory grows as the root of N.
inline int64_t piece_length(const Task& task, int64_t budget) {
  constexpr int64_t kLongest = 1024;  // sums within a piece are not compensated
  const Layout& layout = task.layout;
  const int64_t steps = task.step_count, slots = int64_t{layout.groups} * task.slot_size;
  const int64_t ample = 2 * steps / std::max<int64_t>(task.problem.sequences, 1) + 32;
  const int64_t fitting = affordable(std::min({ample, steps, kLongest}), budget, slots * layout.slices * sizeof(Quad));
  return std::max(fitting, int64_t(std::sqrt(double(steps) * layout.tiles * layout.threads / slots)));
}

}  // namespace tppnri::cuda
