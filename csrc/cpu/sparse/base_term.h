// The integral of one target's base term, under log channels that only decay.
#pragma once

#include "../quadrature.h"
#include "decaying.h"

namespace tppnri {
namespace {

class BaseTerm {
 public:
  explicit BaseTerm(const SparseProblem& problem) : quadrature_(problem.rate + kHalfChannels, kHalfChannels) {}

  // The integral over the next `dt`, less what it would be without log channels.
  double change(float log_base, const Half& hidden, double dt) {
    // Targets that follow one source ask about the same time.
    if (std::exchange(dt_, dt) != dt) panels_ = &quadrature_.between(0, dt);
    const Vec unchanged = capped_exp(splat<Vec>(log_base)).value;
    double total = 0;
    for (const DecayPanel* panel : *panels_) {
      float at_nodes[kPanelNodes];
      TPPNRI_UNROLL
      for (int k = 0; k < kPanelNodes; ++k) at_nodes[k] = total_of(hidden * load_half(panel->decay[k]));
      for (int k = 0; k < kPanelNodes; k += kLanes) {
        const Vec rate = capped_exp(log_base + load(at_nodes + k, kPanelNodes - k)).value;
        total += sum(load(panel->weight + k, kPanelNodes - k) * (rate - unchanged));
      }
    }
    return total;
  }

 private:
  Quadrature quadrature_;
  double dt_ = -1;
  const std::vector<const DecayPanel*>* panels_ = nullptr;
};

}  // namespace
}  // namespace tppnri
