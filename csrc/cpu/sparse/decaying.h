// Without a forget gate the cell is linear, so a state is a sum over sources and need only decay when it is touched.
// Lanes hold channels here, not targets.
#pragma once

#include "../targets.h"

namespace tppnri {
namespace {

constexpr int kHalfVectors = kHalfChannels / kLanes;
enum Side { kAdditive, kLogarithmic };

// One half of one type's channels.
struct Half {
  Vec part[kHalfVectors];
  float operator[](int channel) const { return floats(part)[channel]; }
};

template <class Operation, class... Halves>
TPPNRI_INLINE Half each(Operation operation, const Halves&... halves) {
  Half result;
  for (int v = 0; v < kHalfVectors; ++v) result.part[v] = operation(halves.part[v]...);
  return result;
}

TPPNRI_INLINE Half operator*(const Half& a, const Half& b) {
  return each([&](Vec x, Vec y) TPPNRI_INLINED { return x * y; }, a, b);
}

TPPNRI_INLINE Half filled(float x) {
  return each([x]() TPPNRI_INLINED { return splat<Vec>(x); });
}

TPPNRI_INLINE float total_of(const Half& half) {
  Vec total = half.part[0];
  for (int v = 1; v < kHalfVectors; ++v) total += half.part[v];
  return sum(total);
}

TPPNRI_INLINE bool is_zero(const Half& half) {
  bool found = false;
  for (const Vec part : half.part) found |= any(part);
  return !found;
}

TPPNRI_INLINE Half load_half(const float* from, int count = kHalfChannels) {
  Half half{};
  for (int v = 0; v < kHalfVectors && v * kLanes < count; ++v)
    half.part[v] = load(from + v * kLanes, count - v * kLanes);
  return half;
}

TPPNRI_INLINE Half response_of(const Pairs& pairs, int64_t pair) {
  return load_half(pairs.response + pair * kHalfChannels);
}

TPPNRI_INLINE Half positive_part(const Half& half) {
  return each([&](Vec x) TPPNRI_INLINED { return at_least(x, Vec{}); }, half);
}

TPPNRI_INLINE Half decay_over(const Half& rate, double elapsed) {
  return each([elapsed = float(elapsed)](Vec r) TPPNRI_INLINED { return lane_exp(r * -elapsed); }, rate);
}

// What each additive channel that holds 1 adds to the integral in the next `dt`.
TPPNRI_INLINE Half spent_over(const Half& rate, double dt) {
  return each([dt = float(dt)](Vec r) TPPNRI_INLINED { return additive_integral(r, 0.0f, dt).value; }, rate);
}

// The cell, for events of one source that have decayed to `weight` in all.
TPPNRI_INLINE Half updated(const Half& state, const Half& weight, const Half& response) {
  return each([&](Vec x, Vec w, Vec r) TPPNRI_INLINED { return linear_update(x, Vec{}, w, r, Vec{}); }, state, weight,
              response);
}

// Rows of channels, each as it stood at a time of its own. Only the rows that were added to are ever visited.
class Decaying {
 public:
  Decaying(const SparseProblem& problem, Side side)
      : rate(load_half(problem.rate + side * kHalfChannels)),
        memory_(size_t(problem.types + 2) * sizeof(Half)),
        values_(static_cast<Half*>(memory_.data())),
        times_(problem.types + 2, kUnused) {}

  bool holds(int row) const { return times_[row] != kUnused; }
  const std::vector<int>& rows() const { return rows_; }

  // These four are for rows that it holds.
  TPPNRI_INLINED const Half& stored(int row) const { return values_[row]; }
  TPPNRI_INLINED double age(int row, double now) const { return now - times_[row]; }
  TPPNRI_INLINED Half at(int row, double now) const { return values_[row] * decay_over(rate, age(row, now)); }
  TPPNRI_INLINED void move(int row, double now) { values_[row] = at(row, now), times_[row] = now; }

  TPPNRI_INLINED void add(int row, double now, const Half& response) {
    if (!holds(row)) rows_.push_back(row);
    values_[row] = holds(row) ? updated(at(row, now), filled(1.0f), response) : response;
    times_[row] = now;
  }

  void clear() {
    for (const int row : rows_) times_[row] = kUnused;
    rows_.clear();
  }

  const Half rate;

 private:
  static constexpr double kUnused = -1;  // times count from the last event before the sequence
  const Memory memory_;
  Half* const values_;
  std::vector<double> times_;
  std::vector<int> rows_;
};

struct Range {
  int64_t first, stop;
  bool has(int64_t index) const { return index >= first && index < stop; }
};

inline Range part_of(int64_t count, int part, int parts) { return {count * part / parts, count * (part + 1) / parts}; }

// One sequence's initial state and base rates.
struct Start {
  Start(const Problem& problem, int64_t sequence)
      : half(problem.hidden_size / 2),
        hidden(problem.input[kHidden].data + sequence * problem.input[kHidden].stride),
        log_base(problem.input[kLogBase].data + sequence * problem.input[kLogBase].stride) {}

  TPPNRI_INLINED Half of(int64_t target, Side side) const {
    return load_half(hidden + (2 * target + side) * half, half);
  }
  double base_rate(int target) const { return capped_exp(log_base[target]).value; }

  int half;
  const float *hidden, *log_base;
};

// The additive half of every target, as one trace per source: its decayed count of events.
class Excitation : public Decaying {
 public:
  explicit Excitation(const SparseProblem& problem)
      : Decaying(problem, kAdditive), start_row(problem.types + 1), pairs_(problem.by_target) {}

  void begin() { clear(), add(start_row, 0, filled(1.0f)); }

  // Calls visit(row, response) for all that a target responds to, the initial state included.
  template <class Visit>
  TPPNRI_INLINED void sources_of(int target, const Start& start, Visit visit) const {
    visit(start_row, start.of(target, kAdditive));
    for (int64_t pair = pairs_.offsets[target], end = pairs_.offsets[target + 1]; pair < end; ++pair) {
      visit(pairs_.other[pair], response_of(pairs_, pair));
    }
  }

  TPPNRI_INLINED float of(int target, const Start& start, double now) const {
    Half hidden{};
    sources_of(target, start, [&](int row, const Half& response) TPPNRI_INLINED {
      if (holds(row)) hidden = updated(hidden, at(row, now), response);
    });
    return total_of(hidden * rate);
  }

  // Among thousands of types, a target's pairs have left the cache since its last event.
  TPPNRI_INLINED void prefetch(int target) const {
    constexpr int64_t kCachedPairs = 1 << 14;
    if (pairs_.offsets[start_row] < kCachedPairs) return;
    for (int64_t pair = pairs_.offsets[target], end = pairs_.offsets[target + 1]; pair < end; ++pair) {
      __builtin_prefetch(pairs_.response + pair * kHalfChannels);
      if (pair % 8 == 0) __builtin_prefetch(pairs_.other + pair);
    }
  }

  const int start_row;

 private:
  const Pairs pairs_;
};

// The log half of some targets. Few have one, so events are passed on to them as they come.
class Inhibition : public Decaying {
 public:
  Inhibition(const SparseProblem& problem, Range targets)
      : Decaying(problem, kLogarithmic), targets_(targets), pairs_(problem.by_source[kLogarithmic]) {}

  void begin(const Start& start) {
    if (std::exchange(known_start_, start.hidden) != start.hidden) {
      starting_.clear();
      for (int target = targets_.first; target < targets_.stop; ++target) {
        if (!is_zero(start.of(target, kLogarithmic))) starting_.push_back(target);
      }
    }
    clear();
    for (const int target : starting_) add(target, 0, start.of(target, kLogarithmic));
  }

  // Calls before(target) for each state that is about to change.
  template <class Before>
  TPPNRI_INLINED void apply(int source, double now, Before before) {
    for (int64_t pair = pairs_.offsets[source], end = pairs_.offsets[source + 1]; pair < end; ++pair) {
      const int target = pairs_.other[pair];
      if (!targets_.has(target)) continue;
      if (holds(target)) before(target);
      add(target, now, response_of(pairs_, pair));
    }
  }

  TPPNRI_INLINED float of(int target, double now) const { return holds(target) ? total_of(at(target, now)) : 0.0f; }

 private:
  const Range targets_;
  const Pairs pairs_;
  const float* known_start_ = nullptr;
  std::vector<int> starting_;
};

}  // namespace
}  // namespace tppnri
