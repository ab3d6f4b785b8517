// The nodes that integrate the default variant's base term over one step. They are the same for all targets.
#pragma once

#include "targets.h"

namespace tppnri {
namespace {

struct DecayPanel : Panel {
  float decay[kPanelNodes][kMaxHiddenSize / 2];  // of each log channel, from the last event to each node
};

class Quadrature {
 public:
  Quadrature(const float* rate, int channels)
      : channels_(channels), rate_(load_channels(rate, channels)), fastest_(*std::max_element(rate, rate + channels)) {}

  // F(end) - F(start), where F counts from the last event. The whole panels before `start` cancel.
  const std::vector<const DecayPanel*>& between(double start, double end) {
    const double from = log_time(start, fastest_), to = log_time(end, fastest_);
    // A rate that is not a positive number must give NaN, not a wild index.
    const bool valid = from >= 0 && from <= to && to < 1000;
    const int first = valid ? panel_at(from) : 0, last = valid ? panel_at(to) : 0;
    for (int index = whole_.size(); index < last; ++index) fill(whole_.emplace_back(), index, INFINITY);
    used_.clear();
    for (int index = first; index < last; ++index) used_.push_back(&whole_[index]);
    fill(added_, last, to);
    used_.push_back(&added_);
    if (start > 0) {
      fill(removed_, first, from);
      for (float& weight : removed_.weight) weight = -weight;
      used_.push_back(&removed_);
    }
    return used_;
  }

 private:
  void fill(DecayPanel& panel, int index, double end) const {
    static_cast<Panel&>(panel) = make_panel(index, end, fastest_);
    for (int k = 0; k < kPanelNodes; ++k) {
      for (int u = 0; u < vectors_for(channels_); ++u) {
        store(panel.decay[k] + u * kLanes, kLanes, lane_exp(rate_.vectors[u] * -panel.time[k]));
      }
    }
  }

  const int channels_;
  const Channels rate_;
  const double fastest_;
  std::deque<DecayPanel> whole_;
  DecayPanel added_, removed_;
  std::vector<const DecayPanel*> used_;
};

// The log of the base term at each node of a panel.
TPPNRI_INLINE void log_base_at_nodes(const DecayPanel& panel, Vec log_base, const Vec* log_channels, int channels,
                                     Vec (&out)[kPanelNodes]) {
  TPPNRI_UNROLL
  for (int k = 0; k < kPanelNodes; ++k) out[k] = log_base;
  for (int c = 0; c < channels; ++c) {
    TPPNRI_UNROLL
    for (int k = 0; k < kPanelNodes; ++k) out[k] += log_channels[c] * panel.decay[k][c];
  }
}

}  // namespace
}  // namespace tppnri
