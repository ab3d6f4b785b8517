// The paper variant, forward. In each matrix product a thread makes one output channel of four targets, for up to
// four matrices at once: two loads feed sixteen multiply-adds.
#pragma once

#include "block.h"

namespace tppnri::cuda {

class Paper : public Block {
 public:
  static constexpr int kMaxThreads = 512, kMaxQuads = 128;
  // Seven arrays of this many cells fit into the 64 KiB that sm_75 has. 100 types of 20 channels need 525.
  static constexpr int kMaxCells = 528;

  // Shared memory holds this, and then arrays of cells.
  struct Shared {
    Quad per_target[kMaxQuads];
    Quad d_self[kMaxHiddenSize];
    float before[kMaxHiddenSize], after[kMaxHiddenSize];  // the source's state, around its self-update
    float from_source[kMaxHiddenSize], d_after[kMaxHiddenSize];
  };
  enum Cells { kDecayed, kMessage, kCellArrays };

  // A slot of the tape holds [kRecorded, tiles, threads] Quads, and then two per channel for a self-update.
  enum Recorded { kState, kContent, kReset, kKeep, kRecurrent, kCandidate, kRecorded };
  static constexpr int kSelfRecorded = 2;

  TPPNRI_DEVICE explicit Paper(const Task& task) : Block(task) {}

  TPPNRI_DEVICE int tiles() const { return task.layout.tiles; }
  TPPNRI_DEVICE void begin() const {}

  TPPNRI_DEVICE void read(int64_t index, const Step& step, const State& state) const {
    if (!step.integrates && step.scored < 0) return add_to_integral(index, nullptr, 0);
    float* integrals = floats(shared().per_target);
    for (int tile = 0; tile < tiles(); ++tile) {
      share_levels(state.get(tile));
      for (int target = thread; tile == 0 && target < targets(); target += threads()) integrals[target] = 0.0f;
      for_each_target(tile, [&](int target, int type) {
        const bool integrates = step.integrates && !task.problem.mask[type];
        const float slope = weight(kSlope)[type], start = level(target, type);
        if (type == step.scored) task.log_intensity[index] = start + slope * step.end;
        if (integrates) integrals[target] += ramp_integral(start, slope, step.start, step.dt).value;
      });
      __syncthreads();
    }
    add_to_integral(index, shared().per_target, quads());
  }

  TPPNRI_DEVICE void apply(const Step& step, State& state) const { apply<false>(step, state, nullptr, nullptr); }

 protected:
  static TPPNRI_DEVICE Shared& shared() { return *static_cast<Shared*>(shared_memory()); }
  TPPNRI_DEVICE Quad* cells(int which) const {
    return reinterpret_cast<Quad*>(&shared() + 1) + which * quads() * task.layout.pitch;
  }

  TPPNRI_DEVICE Quad& recorded(Quad* slot, Recorded what, int tile) const {
    return slot[(int64_t{what} * tiles() + tile) * threads() + thread];
  }

  // This thread's column of a table: the entry for input k lies k * H further.
  TPPNRI_DEVICE const Quad* column(int table) const { return task.tables + table * size() * size() + channel; }

  TPPNRI_DEVICE float gate_weight(int which, int gate) const { return weight(which)[gate * size() + channel]; }

  TPPNRI_DEVICE void share_levels(Quad hidden) const {
    cells(kDecayed)[cell()] = hidden * weight(kReadout)[channel];
    __syncthreads();
  }

  // The log-intensity just after the last event, once `share_levels` has run.
  TPPNRI_DEVICE float level(int target, int type) const {
    const float log_base = input(kLogBase)[type];
    return log_base + over_channels(cells(kDecayed), target);
  }

  template <bool kRecords>
  TPPNRI_DEVICE void apply(const Step& step, State& state, Quad* slot, Quad* self_record) const {
    const int source = step.applied, source_tile = source / targets();
    const float left = decay(step.end);
    if (holds(source_tile, source)) shared().before[channel] = state.get(source_tile).get(source % kLanes) * left;
    __syncthreads();
    if (quad == 0) update_self<kRecords>(step.clock, self_record);
    __syncthreads();
    if (quad == 0) send();
    for (int tile = 0; tile < tiles(); ++tile) {
      const Quad next = affect<kRecords>(state.get(tile) * left, source, tile, slot);
      // The source was updated as a target too, which is cheaper than leaving it out.
      state.set(tile, holds(tile, source) ? next.with(source % kLanes, shared().after[channel]) : next);
    }
  }

 private:
  // Equation 10.
  template <bool kRecords>
  TPPNRI_DEVICE void update_self(float clock, Quad* record) const {
    const auto from_clock = [&](int gate) {
      return gate_weight(kSelfInput, gate) * clock + gate_weight(kSelfInputBias, gate);
    };
    Quad sums{from_clock(0) + gate_weight(kSelfHiddenBias, 0), from_clock(1) + gate_weight(kSelfHiddenBias, 1),
              gate_weight(kSelfHiddenBias, 2), 0.0f};
    const float to_candidate = from_clock(2);
    const Quad* weights = column(kFromSelf);
#pragma unroll 4
    for (int k = 0; k < size(); ++k) sums += weights[k * size()] * shared().before[k];
    const float reset = sigmoid(sums.x), keep = sigmoid(sums.y), candidate = gru_candidate(to_candidate, reset, sums.z);
    const float before = shared().before[channel], after = gru_update(before, keep, candidate, 1.0f);
    shared().after[channel] = after;
    if (kRecords) {
      record[channel] = {reset, keep, sums.z, candidate};
      record[size() + channel] = {before, after, clock, 0.0f};
    }
  }

  // The source's part of every message.
  TPPNRI_DEVICE void send() const {
    float total = weight(kMessageBias)[channel];
    const Quad* weights = column(kFromSelf);
#pragma unroll 4
    for (int k = 0; k < size(); ++k) total += weights[k * size()].w * shared().after[k];
    shared().from_source[channel] = total;
  }

  // Equation 11.
  template <bool kRecords>
  TPPNRI_DEVICE Quad affect(Quad decayed, int source, int tile, Quad* slot) const {
    const Quad message_weight = load_row(kMessageWeight, source, tile), gate = load_row(kUpdateGate, source, tile);
    Quad reset = splat<Quad>(gate_weight(kAffectInputBias, 0) + gate_weight(kAffectHiddenBias, 0));
    Quad keep = splat<Quad>(gate_weight(kAffectInputBias, 1) + gate_weight(kAffectHiddenBias, 1));
    Quad recurrent = splat<Quad>(gate_weight(kAffectHiddenBias, 2));
    Quad candidate = splat<Quad>(gate_weight(kAffectInputBias, 2));
    cells(kDecayed)[cell()] = decayed;
    __syncthreads();

    Quad content = splat<Quad>(shared().from_source[channel]);
    const Quad *inputs = cells(kDecayed) + cell(quad, 0), *weights = column(kFromState);
#pragma unroll 4
    for (int k = 0; k < size(); ++k) {
      const Quad x = inputs[k], w = weights[k * size()];
      reset += w.x * x, keep += w.y * x, recurrent += w.z * x, content += w.w * x;
    }
    content = lane_tanh(content);
    cells(kMessage)[cell()] = message_weight * content;
    if (kRecords) recorded(slot, kContent, tile) = content, recorded(slot, kRecurrent, tile) = recurrent;
    __syncthreads();

    inputs = cells(kMessage) + cell(quad, 0), weights = column(kFromMessage);
#pragma unroll 4
    for (int k = 0; k < size(); ++k) {
      const Quad x = inputs[k], w = weights[k * size()];
      reset += w.x * x, keep += w.y * x, candidate += w.z * x;
    }
    reset = sigmoid(reset), keep = sigmoid(keep), candidate = gru_candidate(candidate, reset, recurrent);
    if (kRecords) {
      recorded(slot, kReset, tile) = reset, recorded(slot, kKeep, tile) = keep;
      recorded(slot, kCandidate, tile) = candidate;
    }
    return gru_update(decayed, keep, candidate, gate);
  }
};

}  // namespace tppnri::cuda
