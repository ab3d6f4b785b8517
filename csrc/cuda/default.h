// The default variant, forward. Targets are independent, so each tile walks its sequence alone, in registers.
#pragma once

#include "block.h"

namespace tppnri::cuda {

class Default : public Block {
 public:
  static constexpr int kMaxThreads = 128, kMaxQuads = 16, kMaxCells = kMaxThreads + kMaxQuads;

  struct Shared {
    Quad cells[2][kMaxCells];
    Quad per_thread[kMaxThreads / kLanes];
    Quad d_node[kPanelNodes][kMaxQuads + 1];
    float decay[kPanelNodes][kMaxHiddenSize / 2 + 1];  // of each log channel, from the last event to each node
    float scored[kMaxHiddenSize];                      // each channel's term in the scored type's intensity
    float log_base[kLanes * kMaxQuads], d_log_base[kLanes * kMaxQuads];
    bool modelled[kLanes * kMaxQuads];  // neither an input nor past the last type
  };
  static constexpr int kCellArrays = 0, kRecorded = 1, kSelfRecorded = 0;

  TPPNRI_DEVICE explicit Default(const Task& task) : Block(task) {}

  TPPNRI_DEVICE int tiles() const { return 1; }

  TPPNRI_DEVICE void begin() {
    common_ = load_table(weight(kCommon), 0);
    __syncthreads();
    for (int target = thread; target < targets(); target += threads()) {
      const int type = first_type(0) + target;
      shared().modelled[target] = type < types() && !task.problem.mask[type];
      shared().log_base[target] = type < types() ? input(kLogBase)[type] : 0.0f;
      shared().d_log_base[target] = 0.0f;
    }
    // Its last Quad may be only partly written later.
    if (thread == 0) shared().per_thread[(threads() - 1) / kLanes] = {};
    __syncthreads();
  }

  TPPNRI_DEVICE void read(int64_t index, const Step& step, const State& state) const {
    const Quad hidden = state.get(0);
    if (step.integrates) {
      floats(shared().per_thread)[thread] = integral(index, step, hidden);
      __syncthreads();
    }
    add_to_integral(index, shared().per_thread, step.integrates ? (threads() + kLanes - 1) / kLanes : 0);
    if (!in_tile(step.scored)) return;
    share_scored(step, hidden);
    if (thread == 0) task.log_intensity[index] = scored_term(step).value;
    __syncthreads();
  }

  TPPNRI_DEVICE void apply(const Step& step, State& state) const {
    const Quad gate = load_row(kUpdateGate, step.applied, 0), weight = load_row(kMessageWeight, step.applied, 0);
    state.set(0, linear_update(state.get(0) * decay(step.end), gate, weight, response(step.applied), common_));
  }

 protected:
  static TPPNRI_DEVICE Shared& shared() { return *static_cast<Shared*>(shared_memory()); }

  TPPNRI_DEVICE int half() const { return size() / 2; }
  TPPNRI_DEVICE bool additive() const { return channel < half(); }
  TPPNRI_DEVICE bool in_tile(int type) const { return type >= first_type(0) && type - first_type(0) < targets(); }

  // Where a source's [D, H] table begins, in `response` or its gradient.
  TPPNRI_DEVICE int64_t response_offset(int source) const { return int64_t{source} * types() * size(); }
  TPPNRI_DEVICE Quad response(int source) const { return load_table(weight(kResponse) + response_offset(source), 0); }

  // x, but 0 for input types and past the last type.
  TPPNRI_DEVICE Quad modelled(Quad x) const {
    const bool* is = shared().modelled + kLanes * quad;
    return {is[0] ? x.x : 0.0f, is[1] ? x.y : 0.0f, is[2] ? x.z : 0.0f, is[3] ? x.w : 0.0f};
  }

  TPPNRI_DEVICE void share_scored(const Step& step, Quad hidden) const {
    if (holds(0, step.scored)) {
      shared().scored[channel] = hidden.get(step.scored % kLanes) * decay(step.end) * (additive() ? rate : 1.0f);
    }
    __syncthreads();
  }

  TPPNRI_DEVICE MixedLogIntensity scored_term(const Step& step) const {
    float base = shared().log_base[step.scored - first_type(0)], excitation = 0.0f;
    for (int c = 0; c < half(); ++c) excitation += shared().scored[c], base += shared().scored[half() + c];
    return mixed_log_intensity(base, excitation);
  }

  // Calls visit(panel) for each of a step's panels, with its decays in shared memory.
  template <class Visit>
  TPPNRI_DEVICE void for_each_panel(int64_t index, Visit visit) const {
    const Panels& panels = task.panels[index];
    const int first = panels.first, last = panels.last, end = last + panels.cuts;
    for (int number = first; number < end; ++number) {
      const Panel& panel = number < last ? task.whole_panels[number] : panels.cut[number - last];
      for (int item = thread; item < kPanelNodes * half(); item += threads()) {
        const int node = item % kPanelNodes, c = item / kPanelNodes;
        shared().decay[node][c] = lane_exp(-weight(kRate)[half() + c] * panel.time[node]);
      }
      __syncthreads();
      visit(panel);
      __syncthreads();
    }
  }

  // Calls visit(target, node, base term) for this thread's share of a panel. The state is in the first cells.
  template <class Visit>
  TPPNRI_DEVICE void for_each_node(Visit visit) const {
    for (int item = thread; item < kPanelNodes * targets(); item += threads()) {
      const int node = item % kPanelNodes, target = item / kPanelNodes;
      const float* channels = channels_of(shared().cells[0], target) + kLanes * half();
      float log_base = shared().log_base[target];
#pragma unroll 4
      for (int c = 0; c < half(); ++c) log_base += channels[kLanes * c] * shared().decay[node][c];
      visit(target, node, shared().modelled[target] ? capped_exp(log_base) : Differentiated<float>{});
    }
  }

 private:
  // This thread's share of a step's integral.
  TPPNRI_DEVICE float integral(int64_t index, const Step& step, Quad hidden) const {
    shared().cells[0][cell()] = hidden;
    const bool empty = hidden.x == 0.0f && hidden.y == 0.0f && hidden.z == 0.0f && hidden.w == 0.0f;
    float base = 0.0f;
    // Most fitted models have no log channels, and then the base term is constant.
    if (__syncthreads_or(!additive() && !empty)) {
      for_each_panel(index, [&](const Panel& panel) {
        for_each_node([&](int, int node, Differentiated<float> term) { base += panel.weight[node] * term.value; });
      });
    } else {
      for_each_target(0, [&](int target, int) {
        if (shared().modelled[target]) base += capped_exp(shared().log_base[target]).value * step.dt;
      });
    }
    return additive() ? base + sum(modelled(hidden)) * additive_integral(rate, step.start, step.dt).value : base;
  }

  Quad common_{};
};

}  // namespace tppnri::cuda
