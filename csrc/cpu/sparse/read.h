// Every target's state, where a step applies nothing and at the end. In between, events only add to their own trace.
#pragma once

#include "base_term.h"

namespace tppnri {
namespace {

// One half of the state of some targets.
class HalfState {
 public:
  HalfState(const SparseProblem& problem, Side side, Range targets)
      : side_(side),
        targets_(targets),
        pairs_(problem.by_source[side]),
        waiting_(problem, side),
        memory_((targets.stop - targets.first) * sizeof(Half)) {}

  const Half& rate() const { return waiting_.rate; }
  Half& operator[](int target) const { return static_cast<Half*>(memory_.data())[target - targets_.first]; }

  void begin(const Start& start) {
    for (int target = targets_.first; target < targets_.stop; ++target) (*this)[target] = start.of(target, side_);
    time_ = 0;
  }

  TPPNRI_INLINED void apply(int source, double now) {
    if (pairs_.offsets[source + 1] > pairs_.offsets[source]) waiting_.add(source, now, filled(1.0f));
  }

  // Brings the state to `now`, which no applied event may follow.
  void catch_up(double now) {
    if (now > time_) {
      const Half decay = decay_over(rate(), now - std::exchange(time_, now));
      for (int target = targets_.first; target < targets_.stop; ++target) (*this)[target] = (*this)[target] * decay;
    }
    for (const int source : waiting_.rows()) {
      const Half trace = waiting_.at(source, now);
      const int32_t *other = pairs_.other, *end = other + pairs_.offsets[source + 1];
      const int32_t* target = std::lower_bound(other + pairs_.offsets[source], end, targets_.first);
      for (; target < end && *target < targets_.stop; ++target) {
        (*this)[*target] = updated((*this)[*target], trace, response_of(pairs_, target - other));
      }
    }
    waiting_.clear();
  }

 private:
  const Side side_;
  const Range targets_;
  const Pairs pairs_;
  Decaying waiting_;
  const Memory memory_;
  double time_ = 0;
};

class ReadWalk {
 public:
  ReadWalk(const SparseProblem& problem, const Readings& out, Range targets)
      : problem_(problem),
        out_(out),
        targets_(targets),
        additive_(problem, kAdditive, targets),
        logarithmic_(problem, kLogarithmic, targets),
        base_term_(problem),
        base_rates_(problem.types) {}

  void run(Range sequences) {
    const int32_t* applied = problem_.applied;
    row_ = std::count_if(applied, applied + problem_.offsets[sequences.first], [](int32_t type) { return type < 0; });
    for (int64_t sequence = sequences.first; sequence < sequences.stop; ++sequence) walk(sequence);
  }

 private:
  void walk(int64_t sequence) {
    const Start start(problem_, sequence);
    additive_.begin(start), logarithmic_.begin(start);
    if (std::exchange(known_base_, start.log_base) != start.log_base) {
      for (int target = targets_.first; target < targets_.stop; ++target) base_rates_[target] = start.base_rate(target);
    }
    Time time{problem_.elapsed[sequence], problem_.clock[sequence]};
    double last_event = 0;
    for (int64_t step = problem_.offsets[sequence]; step < problem_.offsets[sequence + 1]; ++step) {
      const int type = problem_.applied[step];
      if (type < 0 && out_.log_intensity) {
        additive_.catch_up(last_event), logarithmic_.catch_up(last_event);
        read(start, time.elapsed, problem_.dt[step], problem_.observed[step]);
      }
      time.wait(problem_.dt[step]);
      if (type < 0) continue;
      last_event += std::exchange(time.elapsed, 0);
      for (const int source : {type, problem_.types}) {
        additive_.apply(source, last_event), logarithmic_.apply(source, last_event);
      }
    }
    additive_.catch_up(last_event), logarithmic_.catch_up(last_event);
    for (int64_t target = targets_.first; target < targets_.stop; ++target) {
      float* hidden = out_.state.hidden + (sequence * problem_.types + target) * problem_.hidden_size;
      std::copy_n(floats(additive_[target].part), start.half, hidden);
      std::copy_n(floats(logarithmic_[target].part), start.half, hidden + start.half);
    }
    if (targets_.first == 0) out_.state.elapsed[sequence] = time.elapsed, out_.state.clock[sequence] = time.clock;
  }

  void read(const Start& start, double elapsed, double dt, bool observed) {
    const Half &rate = additive_.rate(), &log_rate = logarithmic_.rate();
    const Half height = rate * decay_over(rate, elapsed + dt), spent = decay_over(rate, elapsed) * spent_over(rate, dt);
    const Half early = decay_over(log_rate, elapsed), late = decay_over(log_rate, elapsed + dt);
    float *log_intensity = out_.log_intensity + row_ * problem_.types,
          *integral = out_.integral + row_ * problem_.types;
    for (int target = targets_.first; target < targets_.stop; ++target) {
      log_intensity[target] = -INFINITY, integral[target] = 0;
      if (problem_.mask[target]) continue;
      const Half &additive = additive_[target], &logarithmic = logarithmic_[target];
      const bool plain = is_zero(logarithmic);
      const float log_base = start.log_base[target], base = plain ? log_base : log_base + total_of(logarithmic * late);
      log_intensity[target] = mixed_log_intensity(base, total_of(additive * height)).value;
      if (!observed || dt == 0) continue;
      const double change = plain ? 0 : base_term_.change(log_base, logarithmic * early, dt);
      integral[target] = base_rates_[target] * dt + change + total_of(additive * spent);
    }
    ++row_;
  }

  const SparseProblem& problem_;
  const Readings& out_;
  const Range targets_;
  HalfState additive_, logarithmic_;
  BaseTerm base_term_;
  const float* known_base_ = nullptr;
  std::vector<double> base_rates_;
  int64_t row_ = 0;
};

void sparse_read(const SparseProblem& problem, const Readings& out, int threads) {
  const int64_t steps = problem.offsets[problem.sequences];
  const double operations = double(steps + problem.sequences) * problem.types * kHalfChannels;
  const bool by_sequence = problem.sequences >= 4 * threads;
  const int parts = useful_threads(threads, by_sequence ? problem.sequences : problem.types, operations);
  run_parts(parts, [&](int part) {
    const Range targets = by_sequence ? Range{0, problem.types} : part_of(problem.types, part, parts);
    ReadWalk(problem, out, targets)
        .run(by_sequence ? part_of(problem.sequences, part, parts) : Range{0, problem.sequences});
  });
}

}  // namespace
}  // namespace tppnri
