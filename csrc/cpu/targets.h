// What both variants share. One lane is one target, and a hidden state is [vectors of targets][H] Vecs whose lanes
// past the last type stay 0. A variant adds:
//   integrals(hidden, elapsed, dt, out), log_intensities(hidden, elapsed, out), bounds(hidden, start, end, out),
//   log_intensity(hidden, elapsed, type), apply(hidden, next, record, source, time), record_size and step_cost.
#pragma once

#include "vector.h"
// These see the vector overloads above.
#include "../cell.h"
#include "../intensity.h"

namespace tppnri {
namespace {

// One value per channel, with channels in the lanes.
struct Channels {
  Vec vectors[kMaxHiddenSize / kLanes];
  float& operator[](int channel) { return floats(vectors)[channel]; }
  float operator[](int channel) const { return floats(vectors)[channel]; }
};

inline Channels load_channels(const float* from, int count) {
  Channels channels{};
  std::memcpy(channels.vectors, from, count * sizeof(float));
  return channels;
}

struct Time {
  double elapsed, clock;
  void wait(double dt) { elapsed += dt, clock += dt; }
};

// The vectors of targets that one thread computes. Only the default variant's targets are independent enough to share.
struct TargetShare {
  int part = 0, parts = 1;
};

class Targets {
 public:
  explicit Targets(const Problem& problem)
      : problem(problem),
        types(problem.types),
        size(problem.hidden_size),
        vectors(vectors_for(types)),
        state_size(vectors * size),
        rate(load_channels(problem.input[kRate].data, size)),
        log_base(vectors),
        stop_vector(vectors),
        modelled_(vectors) {
    for (int type = 0; type < types; ++type) floats(modelled_)[type] = !problem.mask[type];
  }

  void take(TargetShare share) {
    first_vector = vectors * share.part / share.parts, stop_vector = vectors * (share.part + 1) / share.parts;
  }
  int first_type() const { return first_vector * kLanes; }
  int stop_type() const { return std::min(stop_vector * kLanes, types); }
  // Whether this thread writes what a step gives for the type that it scores; the first does, if it scores none.
  bool reports(int64_t step) const {
    const int type = std::max(scored(step), 0);
    return type >= first_type() && type < stop_type();
  }

  // Makes `sequence` the current one, and loads its initial state.
  Time begin(int64_t sequence, Vec* hidden) {
    sequence_ = sequence;
    std::memcpy(log_base, input(kLogBase), types * sizeof(float));
    load_state(input(kHidden), hidden);
    return {problem.elapsed[sequence], problem.clock[sequence]};
  }

  void finish(const Vec* hidden, Time time, const FinalState& state) const {
    if (!state.hidden) return;
    write_state<store>(hidden, state.hidden + sequence_ * types * size);
    if (first_vector > 0) return;
    state.elapsed[sequence_] = time.elapsed;
    state.clock[sequence_] = time.clock;
  }

  const float* input(int which) const { return problem.input[which].data + sequence_ * problem.input[which].stride; }
  int64_t sequence() const { return sequence_; }

  // How many types there are from vector v on.
  int types_from(int v) const { return types - v * kLanes; }

  // Vector v of a source's row in one of the two matrices.
  Vec row(int matrix, int source, int v) const {
    return load(input(matrix) + int64_t{source} * types + v * kLanes, types_from(v));
  }

  // x, but 0 for input types and past the last type.
  Vec modelled(int v, Vec x) const { return modelled_[v] != 0.0f ? x : Vec{}; }

  // The type that a step scores, or -1.
  int scored(int64_t step) const {
    const int type = problem.scored[step];
    return type >= 0 && !problem.mask[type] ? type : -1;
  }

  bool integrates(int64_t step) const { return problem.observed[step] && problem.dt[step] > 0; }

  // Where one channel of one type lies among a state's floats.
  int64_t at(int type, int channel) const { return (int64_t{type} / kLanes * size + channel) * kLanes + type % kLanes; }

  Channels decay_over(double elapsed) const {
    Channels decay;
    for (int u = 0; u < vectors_for(size); ++u) decay.vectors[u] = lane_exp(rate.vectors[u] * -float(elapsed));
    return decay;
  }

  float total(const Vec* per_type) const {
    Vec sums{};
    for (int v = first_vector; v < stop_vector; ++v) sums += per_type[v];
    return sum(sums);
  }

  // Between a state and a [D, H] table.
  void load_state(const float* table, Vec* hidden) const {
    for (int v = first_vector; v < stop_vector; ++v) {
      load_columns(table + v * kLanes * size, types_from(v), size, hidden + v * size);
    }
  }
  template <void (*write)(float*, int, Vec)>
  void write_state(const Vec* hidden, float* table) const {
    for (int v = first_vector; v < stop_vector; ++v) {
      write_columns<write>(hidden + v * size, types_from(v), size, table + v * kLanes * size);
    }
  }

  void copy_state(const Vec* from, Vec* to) const { std::memcpy(to, from, state_size * sizeof(Vec)); }

  const Problem& problem;
  const int types, size, vectors, state_size;
  const Channels rate;
  const Vectors log_base;
  int first_vector = 0, stop_vector;

 private:
  const Vectors modelled_;
  int64_t sequence_ = 0;
};

// Waits for a step's dt and applies its type in place, if it has one.
template <class Variant>
void advance(Variant& variant, int64_t step, Vec* hidden, Time& time) {
  time.wait(variant.problem.dt[step]);
  if (const int source = variant.problem.applied[step]; source >= 0) {
    variant.apply(hidden, hidden, nullptr, source, time);
    time.elapsed = 0;
  }
}

// A step's two terms of the log-likelihood. Leaves the integral of each type in `integrals`.
template <class Variant>
std::pair<float, float> read_terms(Variant& variant, int64_t step, const Vec* hidden, double elapsed, Vec* integrals) {
  const double dt = variant.problem.dt[step];
  if (variant.integrates(step)) {
    variant.integrals(hidden, elapsed, dt, integrals);
  } else {
    std::memset(integrals, 0, variant.vectors * sizeof(Vec));
  }
  const int type = variant.reports(step) ? variant.scored(step) : -1;
  return {type < 0 ? 0.0f : variant.log_intensity(hidden, elapsed + dt, type), variant.total(integrals)};
}

}  // namespace
}  // namespace tppnri
