// The integral of one target's base term, under log channels that only decay.
#pragma once

#include "../quadrature.h"
#include "decaying.h"

namespace tppnri {
namespace {

// Each target asks about lengths of time of its own, and laying out nodes costs more than using them. So the nodes are
// kept for 16 lengths per octave, and one more node in its middle takes what is left of the time.
class BaseTerm {
 public:
  explicit BaseTerm(const SparseProblem& problem)
      : rate_(load_half(problem.rate + kHalfChannels)), quadrature_(problem.rate + kHalfChannels, kHalfChannels) {}

  // The integral over the next `dt`, less what it would be without log channels.
  double change(float log_base, const Half& hidden, float dt) {
    const Rule& rule = rule_below(dt);
    const Vec level = splat<Vec>(log_base), unchanged = capped_exp(level).value;
    const float rest = dt - rule.length, in_rest = total_of(hidden * decay_over(rate_, dt - rest / 2));
    Vec total{};
    for (const Nodes& nodes : rule.nodes) {
      Vec even = level, odd{};
      TPPNRI_UNROLL
      for (int c = 0; c < kHalfChannels; c += 2) {
        even += hidden[c] * load(nodes.decay[c], kLanes), odd += hidden[c + 1] * load(nodes.decay[c + 1], kLanes);
      }
      total += load(nodes.weight, kLanes) * (capped_exp(even + odd).value - unchanged);
    }
    return double(sum(total)) + rest * (capped_exp(level + in_rest).value - unchanged)[0];
  }

 private:
  static constexpr int kDroppedBits = 19;  // of a float's 23 bits of mantissa

  struct Nodes {
    float weight[kLanes], decay[kHalfChannels][kLanes];
  };

  struct Rule {
    float length;
    std::vector<Nodes> nodes;
  };

  TPPNRI_INLINED const Rule& rule_below(float dt) {
    uint32_t bits;
    std::memcpy(&bits, &dt, sizeof bits);
    const uint32_t index = bits >> kDroppedBits;
    if (index >= rules_.size() || rules_[index].nodes.empty()) lay_out(index);
    return rules_[index];
  }

  void lay_out(uint32_t index) {
    if (index >= rules_.size()) rules_.resize(index + 1);
    Rule& rule = rules_[index];
    const uint32_t bits = index << kDroppedBits;
    std::memcpy(&rule.length, &bits, sizeof bits);
    const auto& panels = quadrature_.between(0, rule.length);
    const int count = panels.size() * kPanelNodes;
    rule.nodes.resize(vectors_for(count));
    for (int node = 0; node < count; ++node) {
      const DecayPanel& panel = *panels[node / kPanelNodes];
      Nodes& nodes = rule.nodes[node / kLanes];
      nodes.weight[node % kLanes] = panel.weight[node % kPanelNodes];
      for (int c = 0; c < kHalfChannels; ++c) nodes.decay[c][node % kLanes] = panel.decay[node % kPanelNodes][c];
    }
  }

  const Half rate_;
  Quadrature quadrature_;
  std::vector<Rule> rules_;
};

}  // namespace
}  // namespace tppnri
