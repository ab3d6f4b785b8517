// The default variant, backward. `d_state` is the gradient of the state, and is carried from step to step in place.
#pragma once

#include "default.h"

namespace tppnri::cuda {

class DefaultGradient : public Default {
 public:
  TPPNRI_DEVICE explicit DefaultGradient(const Task& task) : Default(task) {}

  // The state before each step is all that the tape needs.
  TPPNRI_DEVICE void record(const Step& step, State& state, Quad*) const { apply(step, state); }

  TPPNRI_DEVICE void read_backward(int64_t index, const Step& step, const Quad* slot, State& d_state) {
    const Quad hidden = slot[thread];
    if (step.integrates) d_state.set(0, d_state.get(0) + integral_backward(index, step, hidden));
    if (in_tile(step.scored)) d_state.set(0, d_state.get(0) + log_intensity_backward(index, step, hidden));
  }

  TPPNRI_DEVICE void apply_backward(const Step& step, const Quad* slot, State& d_state) {
    const int source = step.applied;
    float* d_response = task.d_response.data ? own_copy(task.d_response) + response_offset(source) : nullptr;
    const Quad so_far = d_response ? load_table(d_response, 0) : Quad{};
    const Quad gate = load_row(kUpdateGate, source, 0), weight = load_row(kMessageWeight, source, 0);
    const float left = decay(step.end);
    const Quad decayed = slot[thread] * left, d_next = d_state.get(0);
    const LinearGradient<Quad> d = linear_gradient(decayed, gate, weight, response(source), d_next);
    d_common_ += d_next;
    d_rate_ -= step.end * sum(d.decayed * decayed);
    d_state.set(0, d.decayed * left);
    if (d_response) store_table(d_response, 0, so_far + d.response);

    if (!task.d_message_weight.data && !task.d_update_gate.data) return;
    shared().cells[0][cell()] = d.message_weight, shared().cells[1][cell()] = d.update_gate;
    __syncthreads();
    add_to_row(task.d_message_weight, source, 0, shared().cells[0]);
    add_to_row(task.d_update_gate, source, 0, shared().cells[1]);
    __syncthreads();
  }

  // Moves what registers and shared memory gathered over a piece into the sums.
  TPPNRI_DEVICE void end_piece() {
    shared().cells[0][cell()] = {d_rate_, 0.0f, 0.0f, 0.0f};
    __syncthreads();
    if (quad == 0) add_to_rate(over_quads(shared().cells[0]).x);
    for_each_lane(0, [&](int lane, int64_t index) { sums(kCommon)[index] += d_common_.get(lane); });
    for_each_target(0, [&](int target, int type) {
      sums(kLogBase)[type] += shared().d_log_base[target];
      shared().d_log_base[target] = 0.0f;
    });
    d_common_ = {}, d_rate_ = 0.0f;
    __syncthreads();
  }

 private:
  // Both of these give their term of the state's gradient.

  TPPNRI_DEVICE Quad integral_backward(int64_t index, const Step& step, Quad hidden) {
    const float d_integral = task.d_integral[index];
    Quad d_hidden{};
    if (additive()) {
      const Differentiated<float> spent = additive_integral(rate, step.start, step.dt);
      d_hidden = modelled(splat<Quad>(d_integral * spent.value));
      d_rate_ += d_integral * sum(modelled(hidden)) * spent.derivative;
    }
    shared().cells[0][cell()] = hidden;
    for_each_panel(index, [&](const Panel& panel) {
      for_each_node([&](int target, int node, Differentiated<float> term) {
        floats(shared().d_node[node])[target] = d_integral * panel.weight[node] * term.derivative;
      });
      __syncthreads();
      for_each_target(0, [&](int target, int) {
        float d_log_base = 0.0f;
        for (int node = 0; node < kPanelNodes; ++node) d_log_base += floats(shared().d_node[node])[target];
        shared().d_log_base[target] += d_log_base;
      });
      if (additive()) return;
      for (int node = 0; node < kPanelNodes; ++node) {
        // The decay comes first: after an enormous gap it is 0, and the time would overflow the rest.
        const Quad d_channel = shared().d_node[node][quad] * shared().decay[node][channel - half()];
        d_hidden += d_channel;
        d_rate_ -= panel.time[node] * sum(d_channel * hidden);
      }
    });
    return d_hidden;
  }

  TPPNRI_DEVICE Quad log_intensity_backward(int64_t index, const Step& step, Quad hidden) {
    Quad d_hidden{};
    share_scored(step, hidden);
    if (holds(0, step.scored)) {
      const MixedLogIntensity term = scored_term(step);
      const int lane = step.scored % kLanes;
      const float d_part = task.d_log_intensity[index] * (additive() ? term.by_excitation : term.by_base);
      const float left = decay(step.end), decayed = hidden.get(lane) * left;
      const float d_decayed = additive() ? d_part * rate : d_part;
      d_hidden = d_hidden.with(lane, d_decayed * left);
      d_rate_ += (additive() ? d_part * decayed : 0.0f) - step.end * (d_decayed * decayed);
      if (channel == half()) shared().d_log_base[step.scored - first_type(0)] += d_part;
    }
    __syncthreads();
    return d_hidden;
  }

  // This thread's terms so far in the piece.
  Quad d_common_{};
  float d_rate_ = 0.0f;
};

}  // namespace tppnri::cuda
