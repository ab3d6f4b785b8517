// Exact sampling by Ogata's thinning, in windows that adapt to the bound.
#pragma once

#include "targets.h"

namespace tppnri {
namespace {

// SplitMix64. Each sequence has its own stream, so a sample does not depend on the number of threads.
class Random {
 public:
  Random(uint64_t seed, uint64_t stream) : state_(mix(mix(seed + kStep) + stream)) {}
  double uniform() { return (mix(state_ += kStep) >> 11) * 0x1p-53; }  // in [0, 1)

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;
  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
  uint64_t state_;
};

// The type in whose share of the summed rates `point` falls, or -1 if it lies beyond them all.
inline int type_at(double point, const Vec* rates, int vectors) {
  for (int v = 0; v < vectors; ++v) {
    if (const float share = sum(rates[v]); point >= share) {
      point -= share;
      continue;
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      if ((point -= rates[v][lane]) < 0) return v * kLanes + lane;
    }
  }
  return -1;
}

template <class Variant>
void sample_sequence(Variant& variant, int64_t sequence, const Sampling& task, Vec* hidden, Vec* rates, Drawn& drawn) {
  constexpr double kCandidatesPerWindow = 4;
  Random random(task.seed, sequence);
  Time time = variant.begin(sequence, hidden);
  const auto bound_over = [&](double span) {
    variant.bounds(hidden, time.elapsed, time.elapsed + span, rates);
    return double(variant.total(rates));
  };
  size_t applied = 0;
  const auto apply_drawn = [&] {
    for (; applied < drawn.types.size(); ++applied, time.elapsed = 0) {
      variant.apply(hidden, hidden, nullptr, drawn.types[applied], time);
    }
  };
  const double duration = task.duration[sequence];
  // Time runs up to `stop`: the end of the tick while events wait to be applied.
  double now = 0, stop = duration, window = kCandidatesPerWindow / 2 / bound_over(0);
  while (now < duration && int64_t(drawn.times.size()) < task.max_events) {
    const double remaining = stop - now, span = std::min(window, remaining), bound = bound_over(span);
    if (std::isnan(bound) || !(span > 0)) throw std::overflow_error("the intensity is not finite");
    if (bound * span > kCandidatesPerWindow) {
      window = span / 2;
      continue;
    }
    const double wait = -std::log1p(-random.uniform()) / bound, dt = wait < span ? wait : span;
    time.wait(dt);
    now = dt < remaining ? now + dt : stop;
    if (wait < span) {
      bound_over(0);
      if (const int type = type_at(random.uniform() * bound, rates, variant.vectors); type >= 0) {
        drawn.times.push_back(now);
        drawn.types.push_back(type);
        stop = std::min(stop, task.tick > 0 ? (std::floor(now / task.tick) + 1) * task.tick : now);
      }
    } else {
      window = std::max(window, 2 * span);
    }
    if (now >= stop) apply_drawn(), stop = duration;
  }
  apply_drawn();
  variant.finish(hidden, time, task.state);
}

template <class Variant>
void run_sampling(const Problem& problem, const Sampling& task, Drawn* drawn, int threads) {
  const double most_operations = double(problem.sequences) * task.max_events * Variant::step_cost(problem);
  std::atomic<int64_t> next{0};
  run_parts(useful_threads(threads, problem.sequences, most_operations), [&](int) {
    Variant variant(problem);
    const Vectors hidden(variant.state_size), rates(variant.vectors);
    for (int64_t sequence; (sequence = next++) < problem.sequences;) {
      sample_sequence(variant, sequence, task, hidden, rates, drawn[sequence]);
    }
  });
}

}  // namespace
}  // namespace tppnri
