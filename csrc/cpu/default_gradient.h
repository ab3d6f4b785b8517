// The default variant, backward. `d_hidden` is the gradient of the state, and is carried from step to step in place.
#pragma once

#include "default.h"
#include "gradient_sums.h"

namespace tppnri {
namespace {

class DefaultGradient {
 public:
  using Variant = Default;

  DefaultGradient(Default& variant, const GradientSums& sums)
      : variant_(variant), sums_(sums), size_(variant.size), rate_(size_), common_(variant.state_size) {}

  void read_backward(int64_t step, const Vec* hidden, double elapsed, float d_log_intensity, float d_integral,
                     Vec* d_hidden) {
    const double dt = variant_.problem.dt[step];
    if (variant_.integrates(step)) integral_backward(hidden, elapsed, dt, d_integral, d_hidden);
    if (const int type = variant_.scored(step); type >= 0 && variant_.reports(step)) {
      log_intensity_backward(hidden, elapsed + dt, type, d_log_intensity, d_hidden);
    }
  }

  void apply_backward(const Vec* hidden, const Vec*, int source, Time time, Vec* d_hidden) {
    const Channels decay = variant_.decay_over(time.elapsed);
    const float elapsed = time.elapsed;
    const int h = size_, skipped = variant_.first_vector * h;
    Vec *rate = rate_, *common = common_ + skipped;
    hidden += skipped, d_hidden += skipped;
    float* d_response = sums_.of(kResponse);
    for (int v = variant_.first_vector; v < variant_.stop_vector; ++v, hidden += h, d_hidden += h, common += h) {
      const Vec weight = variant_.row(kMessageWeight, source, v), gate = variant_.row(kUpdateGate, source, v);
      Vec response[kMaxHiddenSize], d_weight{}, d_gate{};
      variant_.load_response(source, v, response);
      for (int c = 0; c < h; ++c) {
        const Vec decayed = hidden[c] * decay[c];
        const LinearGradient<Vec> d = linear_gradient(decayed, gate, weight, response[c], d_hidden[c]);
        common[c] += d_hidden[c];
        rate[c] -= elapsed * (d.decayed * decayed);
        d_weight += d.message_weight, d_gate += d.update_gate;
        response[c] = d.response;
        d_hidden[c] = d.decayed * decay[c];
      }
      sums_.add_row(kMessageWeight, source, v, d_weight);
      sums_.add_row(kUpdateGate, source, v, d_gate);
      if (d_response && any(weight)) {
        write_columns<add_to>(response, variant_.types_from(v), h, d_response + variant_.response_offset(source, v));
      }
    }
  }

  void finish() {
    for (int c = 0; c < size_; ++c) sums_.add(kRate, c, sum(rate_[c]) + scored_rate_[c]);
    if (float* to = sums_.of(kCommon)) variant_.write_state<add_to>(common_, to);
  }

 private:
  void integral_backward(const Vec* hidden, double elapsed, double dt, float d_integral, Vec* d_hidden) {
    const int half = variant_.half;
    Channels spent, spent_by_rate;
    for (int u = 0; u < vectors_for(half); ++u) {
      const Differentiated<Vec> integral = additive_integral(variant_.rate.vectors[u], elapsed, dt);
      spent.vectors[u] = integral.value, spent_by_rate.vectors[u] = integral.derivative;
    }
    const auto& panels = variant_.quadrature.between(elapsed, elapsed + dt);
    Vec* rate = rate_;
    hidden += variant_.first_vector * size_, d_hidden += variant_.first_vector * size_;
    for (int v = variant_.first_vector; v < variant_.stop_vector; ++v, hidden += size_, d_hidden += size_) {
      const Vec d_type = variant_.modelled(v, splat<Vec>(d_integral));
      for (int c = 0; c < half; ++c) {
        d_hidden[c] += d_type * spent[c];
        rate[c] += d_type * hidden[c] * spent_by_rate[c];
      }
      Vec d_log_base{};
      for (const DecayPanel* panel : panels) {
        Vec d_node[kPanelNodes], timed[kPanelNodes];
        log_base_at_nodes(*panel, variant_.log_base[v], hidden + half, half, d_node);
        TPPNRI_UNROLL
        for (int k = 0; k < kPanelNodes; ++k) {
          d_log_base += d_node[k] = d_type * panel->weight[k] * capped_exp(d_node[k]).derivative;
          // Finite even after an enormous gap, where the decay that it meets is 0.
          timed[k] = at_least(at_most(d_node[k] * panel->time[k], splat<Vec>(1e38f)), splat<Vec>(-1e38f));
        }
        for (int c = 0; c < half; ++c) {
          Vec d_channel{}, d_rate{};
          TPPNRI_UNROLL
          for (int k = 0; k < kPanelNodes; ++k) {
            d_channel += d_node[k] * panel->decay[k][c], d_rate += timed[k] * panel->decay[k][c];
          }
          d_hidden[half + c] += d_channel;
          rate[half + c] -= d_rate * hidden[half + c];
        }
      }
      sums_.add_row(kLogBase, 0, v, d_log_base);
    }
  }

  void log_intensity_backward(const Vec* hidden, double elapsed, int type, float d_log_intensity, Vec* d_hidden) {
    const Channels decay = variant_.decay_over(elapsed);
    const MixedLogIntensity term = variant_.scored_term(hidden, decay, type);
    const float d_base = d_log_intensity * term.by_base, d_excitation = d_log_intensity * term.by_excitation;
    sums_.add(kLogBase, type, d_base);
    for (int c = 0; c < size_; ++c) {
      const bool additive = c < variant_.half;
      const float decayed = floats(hidden)[variant_.at(type, c)] * decay[c];
      const float d_decayed = additive ? d_excitation * variant_.rate[c] : d_base;
      floats(d_hidden)[variant_.at(type, c)] += d_decayed * decay[c];
      scored_rate_[c] += (additive ? d_excitation * decayed : 0.0f) - float(elapsed) * (d_decayed * decayed);
    }
  }

  Default& variant_;
  const GradientSums& sums_;
  const int size_;
  const Vectors rate_, common_;  // gradients so far
  Channels scored_rate_{};
};

}  // namespace
}  // namespace tppnri
