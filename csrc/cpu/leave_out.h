// What single events change: two copies of the state walk on, one of which never saw the event.
#pragma once

#include "targets.h"

namespace tppnri {
namespace {

template <class Variant>
class LeaveOutPart {
 public:
  LeaveOutPart(const Problem& problem, const LeaveOut& task)
      : problem_(problem),
        task_(task),
        variant_(problem),
        hidden_(variant_.state_size),
        present_(variant_.state_size),
        absent_(variant_.state_size),
        with_(variant_.vectors),
        without_(variant_.vectors) {}

  // Queries must come in the order of their steps, so that each sequence is walked once.
  void answer(int64_t query) {
    const int64_t event = task_.events[query], *offsets = problem_.offsets;
    if (event >= end_) {
      const int64_t sequence = std::upper_bound(offsets, offsets + problem_.sequences, event) - offsets - 1;
      time_ = variant_.begin(sequence, hidden_);
      step_ = offsets[sequence], end_ = offsets[sequence + 1];
    }
    for (; step_ < event; ++step_) advance(variant_, step_, hidden_, time_);
    compare(query);
  }

 private:
  void compare(int64_t query) {
    const int types = variant_.types;
    float *log_intensity = task_.log_intensity + query * task_.horizon, *integral = task_.integral + query * types;
    float *size = task_.size + query * types, *timed = task_.lag + query * types;
    std::fill_n(log_intensity, task_.horizon, 0.0f);
    for (float* sums : {integral, size, timed}) std::fill_n(sums, types, 0.0f);

    Time present = time_, absent = time_;
    variant_.copy_state(hidden_, present_);
    variant_.copy_state(hidden_, absent_);
    advance(variant_, step_, present_, present);
    absent.wait(problem_.dt[step_]);
    double lag = 0;
    for (int64_t ahead = 0; ahead < std::min(task_.horizon, end_ - step_ - 1) && lag <= task_.max_lag; ++ahead) {
      const int64_t step = step_ + 1 + ahead;
      const double dt = problem_.dt[step], counted = std::min(dt, task_.max_lag - lag);
      if (const int type = variant_.scored(step); type >= 0 && lag + dt <= task_.max_lag) {
        log_intensity[ahead] = variant_.log_intensity(present_, present.elapsed + dt, type) -
                               variant_.log_intensity(absent_, absent.elapsed + dt, type);
      }
      if (variant_.integrates(step)) {
        variant_.integrals(present_, present.elapsed, counted, with_);
        variant_.integrals(absent_, absent.elapsed, counted, without_);
        for (int v = 0; v < variant_.vectors; ++v) {
          const Vec change = with_[v] - without_[v], absolute = at_least(change, -change);
          add_to(integral + v * kLanes, variant_.types_from(v), change);
          add_to(size + v * kLanes, variant_.types_from(v), absolute);
          add_to(timed + v * kLanes, variant_.types_from(v), absolute * float(lag + counted / 2));
        }
      }
      advance(variant_, step, present_, present);
      advance(variant_, step, absent_, absent);
      lag += dt;
    }
  }

  const Problem& problem_;
  const LeaveOut& task_;
  Variant variant_;
  const Vectors hidden_, present_, absent_, with_, without_;
  Time time_{};
  int64_t step_ = 0, end_ = 0;
};

template <class Variant>
void run_leave_out(const Problem& problem, const LeaveOut& task, int threads) {
  std::vector<std::pair<int64_t, int64_t>> order;
  for (int64_t query = 0; query < task.count; ++query) order.emplace_back(task.events[query], query);
  std::sort(order.begin(), order.end());
  const int parts = useful_threads(threads, task.count, 2.0 * task.count * task.horizon * Variant::step_cost(problem));
  run_parts(parts, [&](int part) {
    LeaveOutPart<Variant> worker(problem, task);
    for (int64_t i = task.count * part / parts; i < task.count * (part + 1) / parts; ++i) {
      worker.answer(order[i].second);
    }
  });
}

}  // namespace
}  // namespace tppnri
