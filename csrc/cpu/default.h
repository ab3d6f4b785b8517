// The default variant, forward.
#pragma once

#include "quadrature.h"

namespace tppnri {
namespace {

class Default : public Targets {
 public:
  static double step_cost(const Problem& p) { return 16.0 * (p.types + 4 * kLanes) * p.hidden_size; }

  explicit Default(const Problem& problem)
      : Targets(problem), half(size / 2), quadrature(input(kRate) + half, half), common_(state_size) {
    load_state(input(kCommon), common_);
  }

  struct Parts {
    Vec base, excitation;
  };

  // The two parts of the intensities of vector v, with `decayed(x, c)` giving channel c at the time of interest.
  template <class Decayed>
  TPPNRI_INLINED Parts parts(const Vec* hidden, int v, Decayed&& decayed) const {
    Parts result{log_base[v], Vec{}};
    for (int c = 0; c < half; ++c) {
      result.excitation += rate[c] * decayed(hidden[v * size + c], c);
      result.base += decayed(hidden[v * size + half + c], half + c);
    }
    return result;
  }

  Parts parts_after(const Vec* hidden, int v, const Channels& decay) const {
    return parts(hidden, v, [&](Vec x, int c) TPPNRI_INLINED { return x * decay[c]; });
  }

  MixedLogIntensity scored_term(const Vec* hidden, const Channels& decay, int type) const {
    const Parts p = parts_after(hidden, type / kLanes, decay);
    return mixed_log_intensity(p.base[type % kLanes], p.excitation[type % kLanes]);
  }

  float log_intensity(const Vec* hidden, double elapsed, int type) const {
    return scored_term(hidden, decay_over(elapsed), type).value;
  }

  void log_intensities(const Vec* hidden, double elapsed, Vec* out) const {
    const Channels decay = decay_over(elapsed);
    for (int v = first_vector; v < stop_vector; ++v) {
      const Parts p = parts_after(hidden, v, decay);
      for (int lane = 0; lane < std::min(kLanes, types_from(v)); ++lane) {
        out[v][lane] = mixed_log_intensity(p.base[lane], p.excitation[lane]).value;
      }
    }
  }

  void integrals(const Vec* hidden, double elapsed, double dt, Vec* out) {
    Channels spent;
    for (int u = 0; u < vectors_for(half); ++u) {
      spent.vectors[u] = additive_integral(rate.vectors[u], elapsed, dt).value;
    }
    const std::vector<const DecayPanel*>* panels = nullptr;
    for (int v = first_vector; v < stop_vector; ++v) {
      const Vec *additive = hidden + v * size, *logarithmic = additive + half;
      Vec excitation{}, base{};
      IntVec bits{};
      for (int c = 0; c < half; ++c) excitation += additive[c] * spent[c], bits |= (IntVec)logarithmic[c];
      // Most fitted models have no log channels, and then the base term is constant.
      if (!any((Vec)bits)) {
        base = capped_exp(Vec(log_base[v])).value * float(dt);
      } else {
        if (!panels) panels = &quadrature.between(elapsed, elapsed + dt);
        for (const DecayPanel* panel : *panels) {
          Vec at_nodes[kPanelNodes];
          log_base_at_nodes(*panel, log_base[v], logarithmic, half, at_nodes);
          TPPNRI_UNROLL
          for (int k = 0; k < kPanelNodes; ++k) base += panel->weight[k] * capped_exp(at_nodes[k]).value;
        }
      }
      out[v] = modelled(v, base + excitation);
    }
  }

  void bounds(const Vec* hidden, double start, double end, Vec* out) const {
    const Channels early = decay_over(start), late = decay_over(end);
    for (int v = first_vector; v < stop_vector; ++v) {
      const Parts p =
          parts(hidden, v, [&](Vec x, int c) TPPNRI_INLINED { return at_least(x * early[c], x * late[c]); });
      out[v] = modelled(v, capped_exp(p.base).value + at_least(p.excitation, Vec{}));
    }
  }

  // Where a source's responses on vector v of targets begin, in `response` or its gradient.
  int64_t response_offset(int source, int v) const { return (int64_t{source} * types + v * kLanes) * size; }

  void load_response(int source, int v, Vec* response) const {
    load_columns(input(kResponse) + response_offset(source, v), types_from(v), size, response);
  }

  // `next` may be `hidden`. The backward pass needs no record.
  void apply(const Vec* hidden, Vec* next, Vec*, int source, Time time) const {
    const Channels decay = decay_over(time.elapsed);
    const int h = size;
    const Vec* common = common_ + first_vector * h;
    hidden += first_vector * h, next += first_vector * h;
    for (int v = first_vector; v < stop_vector; ++v, hidden += h, next += h, common += h) {
      const Vec weight = row(kMessageWeight, source, v), gate = row(kUpdateGate, source, v);
      if (any(weight)) {
        Vec response[kMaxHiddenSize];
        load_response(source, v, response);
        for (int c = 0; c < h; ++c) next[c] = linear_update(hidden[c] * decay[c], gate, weight, response[c], common[c]);
      } else {
        for (int c = 0; c < h; ++c) next[c] = linear_update(hidden[c] * decay[c], gate, Vec{}, Vec{}, common[c]);
      }
    }
  }

  static constexpr int record_size = 0;
  const int half;
  Quadrature quadrature;

 private:
  const Vectors common_;
};

}  // namespace
}  // namespace tppnri
