// Log-intensities at events, and integrals. A scored event costs one vector per source of its type, and history none.
// Each target belongs to one thread, so results do not depend on the number of threads.
#pragma once

#include "base_term.h"

namespace tppnri {
namespace {

class ScoreWalk {
 public:
  ScoreWalk(const SparseProblem& problem, const Scores& out, Range targets)
      : problem_(problem),
        out_(out),
        targets_(targets),
        start_(problem, 0),
        excitation_(problem),
        inhibition_(problem, targets),
        base_term_(problem),
        spent_(size_t(problem.types + 2) * kHalfChannels),
        totals_(problem.types) {}

  void run() {
    const bool own_starts = problem_.input[kHidden].stride || problem_.input[kLogBase].stride;
    for (int64_t sequence = 0; sequence < problem_.sequences; ++sequence) {
      walk(sequence);
      if (own_starts && sequence + 1 < problem_.sequences) settle_start();
    }
    for (int target = targets_.first; target < targets_.stop; ++target) {
      if (!problem_.mask[target]) out_.totals[target] = integral_so_far(target);
    }
  }

 private:
  void walk(int64_t sequence) {
    start_ = Start(problem_, sequence);
    excitation_.begin(), inhibition_.begin(start_);
    now_ = problem_.elapsed[sequence];
    for (int64_t step = problem_.offsets[sequence], stop = problem_.offsets[sequence + 1]; step < stop; ++step) {
      if (const double dt = problem_.dt[step]; dt > 0) {
        observe(problem_.observed[step]);
        now_ += dt, observed_time_ += observing_ ? dt : 0;
      }
      if (step + 1 < stop && targets_.has(problem_.scored[step + 1])) excitation_.prefetch(problem_.scored[step + 1]);
      if (const int type = problem_.scored[step]; targets_.has(type) && !problem_.mask[type]) {
        const float base = start_.log_base[type] + inhibition_.of(type, now_);
        out_.log_intensity[step] = mixed_log_intensity(base, excitation_.of(type, start_, now_)).value;
        if (out_.compensator) out_.compensator[step] = integral_so_far(type);
      }
      if (const int type = problem_.applied[step]; type >= 0) apply(type), apply(problem_.types);
    }
    observe(false);
  }

  TPPNRI_INLINED void apply(int source) {
    if (observing_ && excitation_.holds(source)) spend(source);
    excitation_.add(source, now_, filled(1.0f));
    inhibition_.apply(source, now_, [this](int target) TPPNRI_INLINED { totals_[target] += pending_change(target); });
  }

  // All the time since a row was stored is observed, or none of it. So every row moves on where a window ends or opens.
  TPPNRI_INLINED void observe(bool observed) {
    if (observed == observing_) return;
    for (const int row : excitation_.rows()) {
      if (observing_) spend(row);
      excitation_.move(row, now_);
    }
    for (const int target : inhibition_.rows()) {
      totals_[target] += pending_change(target);
      inhibition_.move(target, now_);
    }
    observing_ = observed;
  }

  TPPNRI_INLINED Half pending_spent(int row) const {
    return excitation_.stored(row) * spent_over(excitation_.rate, excitation_.age(row, now_));
  }

  TPPNRI_INLINED void spend(int row) {
    const Half pending = pending_spent(row);
    for (int c = 0; c < kHalfChannels; ++c) spent_[size_t(row) * kHalfChannels + c] += pending[c];
  }

  double pending_change(int target) {
    const double age = inhibition_.age(target, now_);
    return observing_ && age > 0 ? base_term_.change(start_.log_base[target], inhibition_.stored(target), age) : 0;
  }

  double integral_so_far(int target) {
    Half pending{};
    double by_channel[kHalfChannels] = {};
    excitation_.sources_of(target, start_, [&](int row, const Half& response) TPPNRI_INLINED {
      if (observing_ && excitation_.holds(row)) pending = updated(pending, pending_spent(row), response);
      const double* spent = &spent_[size_t(row) * kHalfChannels];
      for (int c = 0; c < kHalfChannels; ++c) by_channel[c] += spent[c] * response[c];
    });
    const double change = inhibition_.holds(target) ? pending_change(target) : 0;
    const double base = start_.base_rate(target) * observed_time_ + totals_[target] + change;
    return std::accumulate(by_channel, by_channel + kHalfChannels, base + total_of(pending));
  }

  // Books what depends on this sequence's start, since the next has another.
  void settle_start() {
    double* spent = &spent_[size_t(excitation_.start_row) * kHalfChannels];
    Half of_start;
    std::copy_n(spent, kHalfChannels, floats(of_start.part));
    for (int target = targets_.first; target < targets_.stop; ++target) {
      totals_[target] += start_.base_rate(target) * observed_time_ + total_of(start_.of(target, kAdditive) * of_start);
    }
    std::fill_n(spent, kHalfChannels, 0.0);
    observed_time_ = 0;
  }

  const SparseProblem& problem_;
  const Scores& out_;
  const Range targets_;
  Start start_;
  Excitation excitation_;
  Inhibition inhibition_;
  BaseTerm base_term_;
  std::vector<double> spent_;   // per row of the excitation and channel: its integral until it was stored
  std::vector<double> totals_;  // per target: the changes by inhibition, and the starts that are settled
  double now_ = 0, observed_time_ = 0;
  bool observing_ = false;
};

void sparse_score(const SparseProblem& problem, const Scores& out, int threads) {
  if (!problem.sequences) return;
  const int64_t *pairs = problem.by_target.offsets, steps = problem.offsets[problem.sequences];
  std::vector<int64_t> work(problem.types + 1);
  for (int64_t step = 0; step < steps; ++step) {
    if (const int type = problem.scored[step]; type >= 0) work[type + 1] += 8 + pairs[type + 1] - pairs[type];
  }
  std::partial_sum(work.begin(), work.end(), work.begin());
  const int parts = useful_threads(threads, problem.types, 4.0 * kHalfChannels * work.back());
  const auto boundary = [&](int part) -> int64_t {
    if (part == parts) return problem.types;
    return std::lower_bound(work.begin(), work.end() - 1, work.back() * part / parts) - work.begin();
  };
  run_parts(parts, [&](int part) { ScoreWalk(problem, out, {boundary(part), boundary(part + 1)}).run(); });
}

}  // namespace
}  // namespace tppnri
