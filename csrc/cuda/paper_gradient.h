// The paper variant, backward. `d_state` is the gradient of the state, and is carried from step to step in place.
#pragma once

#include "paper.h"

namespace tppnri::cuda {

class PaperGradient : public Paper {
 public:
  enum GradientCells {
    kDReset = Paper::kCellArrays,
    kDKeep,
    kDRecurrent,
    kDCandidate,
    kDGate,
    kCellArrays,
    // These come later in a step, and reuse two arrays.
    kDContent = kDReset,
    kDWeight = kDKeep
  };

  TPPNRI_DEVICE explicit PaperGradient(const Task& task) : Paper(task) {}

  TPPNRI_DEVICE void record(const Step& step, State& state, Quad* slot) {
    apply<true>(step, state, slot, self_record(events_));
    events_left_ = ++events_;
  }

  TPPNRI_DEVICE void read_backward(int64_t index, const Step& step, Quad* slot, State& d_state) {
    if (!step.integrates && step.scored < 0) return;
    const float d_integral = task.d_integral[index], d_log_intensity = task.d_log_intensity[index];
    float* d_levels = floats(shared().per_target);
    for (int tile = 0; tile < tiles(); ++tile) {
      const Quad hidden = recorded(slot, kState, tile);
      share_levels(hidden);
      for (int target = thread; target < targets(); target += threads()) d_levels[target] = 0.0f;
      for_each_target(tile, [&](int target, int type) {
        const Sum log_base_so_far = sums(kLogBase)[type], slope_so_far = sums(kSlope)[type];
        float d_level = 0.0f, d_slope = 0.0f;
        if (step.integrates && !task.problem.mask[type]) {
          const RampIntegral<float> ramp =
              ramp_integral(level(target, type), weight(kSlope)[type], step.start, step.dt);
          d_level = ramp.by_level * d_integral, d_slope = ramp.by_slope * d_integral;
        }
        if (type == step.scored) d_level += d_log_intensity, d_slope += d_log_intensity * step.end;
        d_levels[target] = d_level;
        sums(kLogBase)[type] = log_base_so_far + d_level, sums(kSlope)[type] = slope_so_far + d_slope;
      });
      __syncthreads();
      const Quad d_level = shared().per_target[quad];
      add_dot(d_readout_, d_level, hidden);
      d_state.set(tile, d_state.get(tile) + d_level * weight(kReadout)[channel]);
    }
  }

  TPPNRI_DEVICE void apply_backward(const Step& step, Quad* slot, State& d_state) {
    const int source = step.applied, source_tile = source / targets(), lane = source % kLanes;
    const float left = decay(step.end);
    for (int tile = 0; tile < tiles(); ++tile) {
      Quad d_next = d_state.get(tile);
      if (holds(tile, source)) {
        shared().d_after[channel] = d_next.get(lane);
        d_next = d_next.with(lane, 0.0f);
      }
      d_state.set(tile, affect_backward(step, left, tile, slot, d_next) * left);
    }
    Quad* record = self_record(--events_left_);
    if (quad == 0) self_backward(record);
    __syncthreads();
    if (holds(source_tile, source)) {
      const float before = record[size() + channel].x, d_before = through_self_gates();
      d_rate_ -= step.end * (d_before * before);
      d_state.set(source_tile, d_state.get(source_tile).with(lane, d_before * left));
    }
  }

  // Moves what registers and the tape gathered over a piece into the sums.
  TPPNRI_DEVICE void end_piece() {
    cells(kDReset)[cell()] = d_bias_;
    cells(kDKeep)[cell()] = {d_rate_, d_readout_, 0.0f, 0.0f};
    __syncthreads();
    if (quad == 0) {
      const Quad others = over_quads(cells(kDKeep));
      add_to_rate(others.x);
      sums(kReadout)[channel] += others.y;
      add_to_biases(kAffectInputBias, kAffectHiddenBias, over_quads(cells(kDReset)));
      add_self_vectors();
    }
    add_self_matrices();
    d_bias_ = {}, d_rate_ = d_readout_ = 0.0f, events_ = 0;
    __syncthreads();
  }

 private:
  // That of the piece's n-th event lies in its n-th slot.
  TPPNRI_DEVICE Quad* self_record(int event) const {
    return task.tape + (blockIdx.x * task.piece + event + 1) * task.slot_size - kSelfRecorded * size();
  }

  // Gives the gradient of the decayed state, and leaves that of the source's part of the message in `from_source`.
  TPPNRI_DEVICE Quad affect_backward(const Step& step, float left, int tile, Quad* slot, Quad d_next) {
    const Quad message_weight = load_row(kMessageWeight, step.applied, tile), content = recorded(slot, kContent, tile);
    const Quad decayed = recorded(slot, kState, tile) * left;
    const Gru<Quad> gru{recorded(slot, kReset, tile), recorded(slot, kKeep, tile), recorded(slot, kRecurrent, tile),
                        recorded(slot, kCandidate, tile)};
    const GruGradient<Quad> d = gru_gradient(gru, decayed, load_row(kUpdateGate, step.applied, tile), d_next);
    cells(kDecayed)[cell()] = decayed, cells(kMessage)[cell()] = message_weight * content;
    cells(kDReset)[cell()] = d.reset, cells(kDKeep)[cell()] = d.keep;
    cells(kDRecurrent)[cell()] = d.recurrent, cells(kDCandidate)[cell()] = d.candidate;
    cells(kDGate)[cell()] = d.update_gate;
    d_bias_ += {sum(d.reset), sum(d.keep), sum(d.recurrent), sum(d.candidate)};
    __syncthreads();

    add_to_row(task.d_update_gate, step.applied, tile, cells(kDGate));
    add_gate_matrices();
    Quad d_decayed = d.hidden, d_message{};
    const Quad *by_state = column(kFromState + 1), *by_message = column(kFromMessage + 1);
#pragma unroll 2
    for (int o = 0; o < size(); ++o) {
      const int at = cell(quad, o);
      const Quad u = by_state[o * size()], w = by_message[o * size()];
      const Quad d_reset = cells(kDReset)[at], d_keep = cells(kDKeep)[at];
      d_decayed = d_decayed + u.x * d_reset + u.y * d_keep + u.z * cells(kDRecurrent)[at];
      d_message = d_message + w.x * d_reset + w.y * d_keep + w.z * cells(kDCandidate)[at];
    }
    __syncthreads();

    cells(kDContent)[cell()] = message_gradient(content, message_weight, d_message);
    cells(kDWeight)[cell()] = d_message * content;
    __syncthreads();

    add_to_row(task.d_message_weight, step.applied, tile, cells(kDWeight));
    add_content_matrix();
#pragma unroll 4
    for (int o = 0; o < size(); ++o) d_decayed += by_state[o * size()].w * cells(kDContent)[cell(quad, o)];
    if (quad == quads() - 1) {
      shared().from_source[channel] = (tile ? shared().from_source[channel] : 0.0f) + sum(over_quads(cells(kDContent)));
    }
    d_rate_ -= step.end * sum(d_decayed * cells(kDecayed)[cell()]);
    __syncthreads();
    return d_decayed;
  }

  // For the weights' gradients, a thread takes column `channel` of every `quads`-th row, and sums over the targets.
  // The sums so far are loaded first, so that they arrive while the products run.
  TPPNRI_DEVICE void add_gate_matrices() const {
    const int square = size() * size();
#pragma unroll 1
    for (int row = quad; row < size(); row += quads()) {
      Sum* of_state = sums(kAffectHidden) + row * size() + channel;
      Sum* of_message = sums(kAffectInput) + row * size() + channel;
      const Sum so_far[] = {of_state[0],   of_state[square],   of_state[2 * square],
                            of_message[0], of_message[square], of_message[2 * square]};
      float added[6] = {};
#pragma unroll 1
      for (int q = 0; q < quads(); ++q) {
        const int at = cell(q, row);
        const Quad decayed = cells(kDecayed)[cell(q, channel)], message = cells(kMessage)[cell(q, channel)];
        const Quad d_reset = cells(kDReset)[at], d_keep = cells(kDKeep)[at];
        add_dot(added[0], d_reset, decayed), add_dot(added[3], d_reset, message);
        add_dot(added[1], d_keep, decayed), add_dot(added[4], d_keep, message);
        add_dot(added[2], cells(kDRecurrent)[at], decayed), add_dot(added[5], cells(kDCandidate)[at], message);
      }
#pragma unroll
      for (int gate = 0; gate < 3; ++gate) {
        of_state[gate * square] = so_far[gate] + added[gate];
        of_message[gate * square] = so_far[3 + gate] + added[3 + gate];
      }
    }
  }

  TPPNRI_DEVICE void add_content_matrix() const {
#pragma unroll 1
    for (int row = quad; row < size(); row += quads()) {
      Sum* entry = sums(kMessageTarget) + row * size() + channel;
      const Sum so_far = *entry;
      Quad added{};
#pragma unroll 4
      for (int q = 0; q < quads(); ++q) added += cells(kDContent)[cell(q, row)] * cells(kDecayed)[cell(q, channel)];
      *entry = so_far + sum(added);
    }
  }

  // Writes the gradients over the record, for `end_piece`: {reset, keep, recurrent, candidate} in the first Quad,
  // and that of the source's part of the message at the end of the second.
  TPPNRI_DEVICE void self_backward(Quad* record) const {
    const Quad gates = record[channel], states = record[size() + channel];
    const Quad* weights = column(kFromSelf + 1);
    float d_after = shared().d_after[channel];
#pragma unroll 4
    for (int o = 0; o < size(); ++o) d_after += weights[o * size()].w * shared().from_source[o];
    const GruGradient<float> d = gru_gradient(Gru<float>{gates.x, gates.y, gates.z, gates.w}, states.x, 1.0f, d_after);
    shared().d_self[channel] = {d.reset, d.keep, d.recurrent, d.hidden};
    record[channel] = {d.reset, d.keep, d.recurrent, d.candidate};
    record[size() + channel].w = shared().from_source[channel];
  }

  // The gradient of the source's decayed state.
  TPPNRI_DEVICE float through_self_gates() const {
    const Quad* weights = column(kFromSelf + 1);
    Quad total{};
#pragma unroll 4
    for (int o = 0; o < size(); ++o) total += weights[o * size()] * shared().d_self[o];
    return sum(total.with(3, shared().d_self[channel].w));
  }

  TPPNRI_DEVICE void add_to_gates(int which, float reset, float keep, float third) const {
    Sum* entry = sums(which) + channel;
    entry[0] += reset, entry[size()] += keep, entry[2 * size()] += third;
  }

  // `d` is {reset, keep, recurrent, candidate}.
  TPPNRI_DEVICE void add_to_biases(int input_bias, int hidden_bias, Quad d) const {
    add_to_gates(input_bias, d.x, d.y, d.w);
    add_to_gates(hidden_bias, d.x, d.y, d.z);
  }

  TPPNRI_DEVICE void add_self_vectors() const {
    Quad d_bias{}, d_input{};
    float d_message_bias = 0.0f;
#pragma unroll 4
    for (int event = 0; event < events_; ++event) {
      const Quad d = self_record(event)[channel], states = self_record(event)[size() + channel];
      d_bias += d, d_input += d * states.z, d_message_bias += states.w;
    }
    add_to_biases(kSelfInputBias, kSelfHiddenBias, d_bias);
    add_to_gates(kSelfInput, d_input.x, d_input.y, d_input.w);
    sums(kMessageBias)[channel] += d_message_bias;
  }

  TPPNRI_DEVICE void add_self_matrices() const {
    const int square = size() * size();
#pragma unroll 1
    for (int row = quad; row < size(); row += quads()) {
      Quad added{};
#pragma unroll 4
      for (int event = 0; event < events_; ++event) {
        const Quad* record = self_record(event);
        const Quad states = record[size() + channel];
        added += record[row].with(3, record[size() + row].w) * Quad{states.x, states.x, states.x, states.y};
      }
      Sum* entry = sums(kSelfHidden) + row * size() + channel;
      entry[0] += added.x, entry[square] += added.y, entry[2 * square] += added.z;
      sums(kMessageSource)[row * size() + channel] += added.w;
    }
  }

  // This thread's terms so far in the piece.
  Quad d_bias_{};  // reset, keep, recurrent, candidate
  float d_rate_ = 0.0f, d_readout_ = 0.0f;
  int events_ = 0, events_left_ = 0;
};

}  // namespace tppnri::cuda
