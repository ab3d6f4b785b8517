// Intensities, their integrals and their derivatives. tppnri/ops/reference/numerics.py states the same rules.
#pragma once

#include "lane.h"

namespace tppnri {

constexpr float kLogRateCap = 40.0f;
constexpr double kLogRateFloor = -600.0;
constexpr double kPanelWidth = 4.0;
constexpr int kPanelNodes = 8;

template <class L>
struct Differentiated {
  L value, derivative;
};

// The overflow rule: exp up to the cap, then its tangent.
template <class L>
TPPNRI_INLINE Differentiated<L> capped_exp(L x) {
  const L below = at_most(x, splat<L>(kLogRateCap));
  const L slope = lane_exp(below);
  return {slope + slope * at_least(x - kLogRateCap, L{}), slope};
}

// The mean of exp(-x u) over u in [0, 1], for x >= 0: a series where (1 - exp(-x)) / x would cancel.
template <class L>
TPPNRI_INLINE Differentiated<L> mean_decay(L x) {
  const L near = at_most(x, splat<L>(0.5f)), far = at_least(x, splat<L>(0.5f));
  const float coefficients[] = {1.0f / 5040, -1.0f / 720, 1.0f / 120, -1.0f / 24, 1.0f / 6, -1.0f / 2, 1.0f};
  L series = splat<L>(-1.0f / 40320), series_derivative{};
  for (const float coefficient : coefficients) {
    series_derivative = series_derivative * near + series;
    series = series * near + coefficient;
  }
  const L left = lane_exp(-far), inverse = 1.0f / far, mean = (1.0f - left) * inverse;
  return {x < 0.5f ? series : mean, x < 0.5f ? series_derivative : (left - mean) * inverse};
}

// The paper variant: the log-intensity is level + slope * (the time since the last event).

template <class L>
struct RampIntegral {
  L value, by_level, by_slope;
};

// From `elapsed` to `elapsed + dt`, taken from the higher end so that nothing overflows.
template <class L>
TPPNRI_INLINE RampIntegral<L> ramp_integral(L level, L slope, float elapsed, float dt) {
  const L change = slope * dt, rise = at_least(change, L{});
  const Differentiated<L> peak = capped_exp(level + slope * elapsed + rise), mean = mean_decay(rise + (rise - change));
  const L by_level = peak.derivative * (dt * mean.value);
  const L by_steepness = peak.value * (dt * mean.derivative * dt);
  const L by_slope = change < 0.0f ? by_level * elapsed - by_steepness : by_level * (elapsed + dt) + by_steepness;
  return {peak.value * (dt * mean.value), by_level, by_slope};
}

// The default variant: the intensity is exp(base) + max(excitation, 0).

struct MixedLogIntensity {
  float value, by_base, by_excitation;
};

TPPNRI_INLINE MixedLogIntensity mixed_log_intensity(float base, float excitation) {
  const double floored = base < kLogRateFloor ? kLogRateFloor : base, inverse = exp(-floored);
  const double ratio = at_least(excitation, 0.0f) * inverse, share = 1.0 / (1.0 + ratio);
  const float by_excitation = excitation < 0.0f ? 0.0f : float(fmin(share * inverse, exp(double(kLogRateCap))));
  return {float(floored + log1p(ratio)), base < kLogRateFloor ? 0.0f : float(share), by_excitation};
}

// The integral of an additive channel that held 1 at the last event, and its derivative by the channel's rate.
template <class L>
TPPNRI_INLINE Differentiated<L> additive_integral(L rate, float elapsed, float dt) {
  const L left = lane_exp(-rate * elapsed), x = rate * dt, spent = left * (x * mean_decay(x).value);
  return {spent, dt * (left * lane_exp(-x)) - elapsed * spent};
}

// The base term is integrated by Gauss-Legendre on panels of log(1 + fastest_rate * time).

TPPNRI_INLINE double log_time(double time, double fastest_rate) { return log1p(time * fastest_rate); }

TPPNRI_INLINE int panel_at(double log_time) { return int(log_time / kPanelWidth); }

struct Panel {
  float time[kPanelNodes], weight[kPanelNodes];  // the weights add up to the panel's length
};

// Panel number `index`, cut off at the log time `end`.
TPPNRI_INLINE Panel make_panel(int index, double end, double fastest_rate) {
  const float position[kPanelNodes] = {0.019855071751f, 0.101666761293f, 0.237233795042f, 0.408282678752f,
                                       0.591717321248f, 0.762766204958f, 0.898333238707f, 0.980144928249f};
  const float share[kPanelNodes] = {0.050614268145f, 0.111190517227f, 0.156853322939f, 0.181341891689f,
                                    0.181341891689f, 0.156853322939f, 0.111190517227f, 0.050614268145f};
  const double width = fmin(end - index * kPanelWidth, kPanelWidth);
  const double scale = exp(index * kPanelWidth) / fastest_rate, start = scale - 1.0 / fastest_rate;
  Panel panel;
  float total = 0.0f;
  for (int k = 0; k < kPanelNodes; ++k) {
    const float growth = expm1f(float(width) * position[k]);
    panel.time[k] = float(start) + float(scale) * growth;
    total += panel.weight[k] = share[k] * (1.0f + growth);
  }
  const float to_length = float(scale * expm1(width)) / total;
  for (float& weight : panel.weight) weight *= to_length;
  return panel;
}

}  // namespace tppnri
