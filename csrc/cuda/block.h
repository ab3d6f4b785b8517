// A thread's place in its block, and what both variants share.
//
// Threads meet only at __syncthreads(), and every condition around one is the same for the whole block. Besides its
// own channel, thread t speaks for target t of the tile wherever channels are summed (`for_each_target`). Lanes past
// the last type hold 0.
#pragma once

#include "task.h"

namespace tppnri::cuda {

#ifdef __CUDACC__
static TPPNRI_DEVICE void* shared_memory() {
  extern __shared__ Quad memory[];
  return memory;
}
#endif

// A thread's share of a state or its gradient: in registers for the first tile, and in global memory for later ones.
class State {
 public:
  TPPNRI_DEVICE explicit State(Quad* later_tiles) : later_(later_tiles) {}

  TPPNRI_DEVICE Quad get(int tile) const {
    Quad value = first_;
    if (tile > 0) value = later_[index(tile)];
    return value;
  }

  TPPNRI_DEVICE void set(int tile, Quad value) {
    if (tile > 0) {
      later_[index(tile)] = value;
    } else {
      first_ = value;
    }
  }

 private:
  static TPPNRI_DEVICE int64_t index(int tile) { return int64_t{tile - 1} * blockDim.x + threadIdx.x; }

  Quad first_{};
  Quad* const later_;
};

class Block {
 public:
  TPPNRI_DEVICE explicit Block(const Task& task)
      : task(task),
        thread(threadIdx.x),
        quad(thread / size()),
        channel(thread % size()),
        group(blockIdx.x / task.layout.slices),
        slice(blockIdx.x % task.layout.slices),
        rate(task.problem.input[kRate].data[channel]) {}

  TPPNRI_DEVICE int size() const { return task.problem.hidden_size; }
  TPPNRI_DEVICE int types() const { return task.problem.types; }
  TPPNRI_DEVICE int threads() const { return task.layout.threads; }
  TPPNRI_DEVICE int quads() const { return task.layout.quads; }
  TPPNRI_DEVICE int targets() const { return kLanes * quads(); }

  // Where a channel of a quad lies in an array of cells in shared memory.
  TPPNRI_DEVICE int cell(int of_quad, int of_channel) const { return of_quad * task.layout.pitch + of_channel; }
  TPPNRI_DEVICE int cell() const { return cell(quad, channel); }

  // The first type of a tile, and of this thread's quad in it.
  TPPNRI_DEVICE int first_type(int tile) const { return (part + tile) * targets(); }
  TPPNRI_DEVICE int own_type(int tile) const { return first_type(tile) + kLanes * quad; }

  TPPNRI_DEVICE bool holds(int tile, int type) const { return type >= 0 && type / kLanes == own_type(tile) / kLanes; }

  TPPNRI_DEVICE const float* weight(int which) const { return task.problem.input[which].data; }
  TPPNRI_DEVICE const float* input(int which) const {
    return weight(which) + sequence * task.problem.input[which].stride;
  }

  template <class T>
  TPPNRI_DEVICE T* own_copy(const Copies<T>& copies) const {
    return copies.data + sequence * copies.per_sequence + group * copies.per_group;
  }
  TPPNRI_DEVICE Sum* sums(int which) const { return own_copy(task.sums[which]); }

  // This thread's four targets from an array with `spacing` floats per type.
  TPPNRI_DEVICE Quad load(const float* array, int tile, int spacing) const {
    const int first = own_type(tile);
    const auto lane = [&](int type) { return type < types() ? array[int64_t{type} * spacing] : 0.0f; };
    return {lane(first), lane(first + 1), lane(first + 2), lane(first + 3)};
  }
  TPPNRI_DEVICE Quad load_row(int matrix, int source, int tile) const {
    return load(input(matrix) + int64_t{source} * types(), tile, 1);
  }

  // Between a Quad and a [D, H] table.
  TPPNRI_DEVICE Quad load_table(const float* table, int tile) const { return load(table + channel, tile, size()); }
  TPPNRI_DEVICE void store_table(float* table, int tile, Quad value) const {
    for_each_lane(tile, [&](int lane, int64_t index) { table[index] = value.get(lane); });
  }
  template <class Visit>
  TPPNRI_DEVICE void for_each_lane(int tile, Visit visit) const {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (own_type(tile) + lane < types()) visit(lane, int64_t{own_type(tile) + lane} * size() + channel);
    }
  }

  // visit(target in the tile, type). A target always falls to the same thread.
  template <class Visit>
  TPPNRI_DEVICE void for_each_target(int tile, Visit visit) const {
#pragma unroll 1
    for (int target = thread; target < targets() && first_type(tile) + target < types(); target += threads()) {
      visit(target, first_type(tile) + target);
    }
  }

  // A target's value in the first channel of an array of cells; the next channel's lies kLanes further.
  TPPNRI_DEVICE const float* channels_of(Quad* cells, int target) const {
    return floats(cells + cell(target / kLanes, 0)) + target % kLanes;
  }

  TPPNRI_DEVICE float over_channels(Quad* cells, int target) const {
    const float* values = channels_of(cells, target);
    float total = 0.0f;
#pragma unroll 4
    for (int c = 0; c < size(); ++c) total += values[kLanes * c];
    return total;
  }

  // The sum of this thread's channel over all quads, lane by lane.
  TPPNRI_DEVICE Quad over_quads(const Quad* cells) const {
    Quad total{};
#pragma unroll 4
    for (int q = 0; q < quads(); ++q) total += cells[cell(q, channel)];
    return total;
  }

  // Adds each target's channels to its entry in the source's row of a matrix's gradient.
  TPPNRI_DEVICE void add_to_row(const Copies<float>& gradient, int source, int tile, Quad* cells) const {
    if (!gradient.data) return;
    float* row = own_copy(gradient) + int64_t{source} * types();
    for_each_target(tile, [&](int target, int type) {
      const float before = row[type];
      row[type] = before + over_channels(cells, target);
    });
  }

  // For threads of the first quad.
  TPPNRI_DEVICE void add_to_rate(float d_rate) const {
    task.sums[kRate].data[int64_t{blockIdx.x} * size() + channel] += d_rate;
  }

  // Adds the first `count` Quads to the step's integral. The last thread does it, having the least else to do.
  TPPNRI_DEVICE void add_to_integral(int64_t step, const Quad* terms, int count) const {
    if (thread != threads() - 1) return;
    float* integral = task.integrals + slice * task.step_count + step;
    const float earlier_parts = part == slice ? 0.0f : *integral;
    Quad total{};
#pragma unroll 4
    for (int index = 0; index < count; ++index) total += terms[index];
    *integral = earlier_parts + sum(total);
  }

  TPPNRI_DEVICE float decay(float time) const { return lane_exp(-rate * time); }

  const Task& task;
  const int thread, quad, channel, group, slice;
  const float rate;
  int part = 0;
  int64_t sequence = 0;
};

}  // namespace tppnri::cuda
