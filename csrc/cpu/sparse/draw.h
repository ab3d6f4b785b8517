// Exact sampling by thinning a branching process. The base rates, and the positive channels of every event's
// responses, propose events. A proposal is kept with the share of its term that the other channels leave.
// So the log channels must never add up to more than 0.
#pragma once

#include "../sample.h"
#include "decaying.h"

namespace tppnri {
namespace {

struct Proposal {
  double time;
  int target;
  bool operator<(const Proposal& other) const { return time > other.time; }  // a heap then yields the earliest
};

// Weights laid end to end, so that a uniform point picks one.
class Lottery {
 public:
  template <class Weight>
  void fill(int64_t count, Weight weight) {
    before.assign(count + 1, 0.0);
    for (int64_t index = 0; index < count; ++index) before[index + 1] = before[index] + weight(index);
    if (!std::isfinite(before.back())) throw std::overflow_error("the intensity is not finite");
  }

  int64_t at(double point, Range range) const {
    return std::upper_bound(&before[range.first] + 1, &before[range.stop], point) - before.data() - 1;
  }

  std::vector<double> before;
};

class Drawing {
 public:
  Drawing(const SparseProblem& problem, const Sampling& task, const Lottery& by_pair)
      : problem_(problem),
        task_(task),
        pairs_(problem.by_source[kAdditive]),
        every_type_{0, problem.types},
        by_pair_(by_pair),
        excitation_(problem),
        inhibition_(problem, every_type_) {}

  void run(int64_t sequence, Drawn& drawn) {
    const Start start(problem_, sequence);
    begin(sequence, start);
    const double base_rate = by_base_.before.back();
    // Drawn events wait for `stop`, the end of their tick.
    double next_base = wait() / base_rate, stop = INFINITY;
    size_t applied = 0;
    while (int64_t(drawn.times.size()) < task_.max_events) {
      const bool from_base = proposals_.empty() || next_base < proposals_.front().time;
      const double now = from_base ? next_base : proposals_.front().time;
      if (applied < drawn.types.size() && now >= stop) {
        for (; applied < drawn.types.size(); ++applied) apply(drawn.types[applied], stop), apply(problem_.types, stop);
        continue;
      }
      if (!(now < duration_)) break;
      const int target =
          from_base ? by_base_.at(random_.uniform() * base_rate, every_type_) : proposals_.front().target;
      if (from_base) {
        next_base += wait() / base_rate;
      } else {
        std::pop_heap(proposals_.begin(), proposals_.end());
        proposals_.pop_back();
      }
      if (random_.uniform() >=
          (from_base ? lane_exp(inhibition_.of(target, elapsed_ + now)) : share(target, start, now))) {
        continue;
      }
      if (applied == drawn.types.size()) stop = task_.tick > 0 ? (std::floor(now / task_.tick) + 1) * task_.tick : now;
      drawn.times.push_back(now), drawn.types.push_back(target);
    }
  }

 private:
  double wait() { return -std::log1p(-random_.uniform()); }

  void begin(int64_t sequence, const Start& start) {
    random_ = Random(task_.seed, sequence);
    duration_ = task_.duration[sequence], elapsed_ = problem_.elapsed[sequence];
    excitation_.begin(), inhibition_.begin(start), proposals_.clear();
    const bool* mask = problem_.mask;
    const auto initial = [&](int64_t target) TPPNRI_INLINED { return start.of(target, kAdditive); };
    if (std::exchange(known_base_, start.log_base) != start.log_base) {
      by_base_.fill(problem_.types, [&](int64_t target) { return mask[target] ? 0 : start.base_rate(target); });
    }
    if (std::exchange(known_hidden_, start.hidden) != start.hidden) {
      by_start_.fill(problem_.types, [&](int64_t j) { return mask[j] ? 0 : total_of(positive_part(initial(j))); });
    }
    propose(by_start_, every_type_, -elapsed_, initial, [](int64_t target) { return target; });
  }

  void apply(int source, double now) {
    excitation_.add(source, elapsed_ + now, filled(1.0f));
    inhibition_.apply(source, elapsed_ + now, [](int) {});
    const auto response = [&](int64_t pair) TPPNRI_INLINED { return response_of(pairs_, pair); };
    const Range own{pairs_.offsets[source], pairs_.offsets[source + 1]};
    propose(by_pair_, own, now, response, [&](int64_t pair) { return pairs_.other[pair]; });
  }

  // A channel that holds x has a Poisson number of children with mean x, each after an exponential wait.
  template <class Response, class Target>
  void propose(const Lottery& lottery, Range range, double from, Response response, Target target) {
    for (double point = lottery.before[range.first]; (point += wait()) < lottery.before[range.stop];) {
      const int64_t entry = lottery.at(point, range);
      const Half masses = positive_part(response(entry));
      double rest = point - lottery.before[entry];
      int channel = 0;
      while (channel < kHalfChannels && (rest -= masses[channel]) >= 0) ++channel;
      if (channel == kHalfChannels) continue;  // by rounding
      const double time = from + wait() / excitation_.rate[channel];
      if (time < 0 || time >= duration_) continue;
      proposals_.push_back({time, int(target(entry))});
      std::push_heap(proposals_.begin(), proposals_.end());
    }
  }

  // Of the target's positive channels, what the negative ones leave.
  float share(int target, const Start& start, double now) const {
    Half hidden{}, positive{};
    excitation_.sources_of(target, start, [&](int row, const Half& response) TPPNRI_INLINED {
      if (!excitation_.holds(row)) return;
      const Half trace = excitation_.at(row, elapsed_ + now);
      hidden = updated(hidden, trace, response), positive = updated(positive, trace, positive_part(response));
    });
    const float bound = total_of(positive * excitation_.rate);
    return bound > 0 ? total_of(hidden * excitation_.rate) / bound : 0;
  }

  const SparseProblem& problem_;
  const Sampling& task_;
  const Pairs pairs_;
  const Range every_type_;
  const Lottery& by_pair_;
  Lottery by_base_, by_start_;
  const float *known_base_ = nullptr, *known_hidden_ = nullptr;
  Excitation excitation_;
  Inhibition inhibition_;
  std::vector<Proposal> proposals_;
  Random random_{0, 0};
  double duration_ = 0, elapsed_ = 0;
};

// Leaves no final state.
void sparse_sample(const SparseProblem& problem, const Sampling& task, Drawn* drawn, int threads) {
  const Pairs& pairs = problem.by_source[kAdditive];
  Lottery by_pair;
  by_pair.fill(pairs.offsets[problem.types + 1], [&](int64_t pair) {
    return problem.mask[pairs.other[pair]] ? 0 : total_of(positive_part(response_of(pairs, pair)));
  });
  std::atomic<int64_t> next{0};
  run_parts(useful_threads(threads, problem.sequences, 1e3 * problem.sequences * task.max_events), [&](int) {
    Drawing drawing(problem, task, by_pair);
    for (int64_t sequence; (sequence = next++) < problem.sequences;) drawing.run(sequence, drawn[sequence]);
  });
}

}  // namespace
}  // namespace tppnri
