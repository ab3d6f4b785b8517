// How much each source promises for each target, for all pairs at once. One lane is one source.
//
// A block of sources gets a table of its traces after each of its events. A target then adds up rows of that table in
// registers, so a pair costs a small part of what `collect` spends on it. Time passes in stretches, whose tables stay
// in the cache.
#pragma once

#include "traces.h"

namespace tppnri {
namespace {

constexpr int64_t kStretch = 1 << 17;  // events

// The probes, by stretch and then by target. A probe belongs to the stretch of the last event that it has seen.
struct SortedProbes {
  struct Probe {
    double time;
    int32_t last_event;  // counted from the start of the stretch
    float weight;
  };
  struct Run {
    int32_t target, stop;
  };
  std::vector<Probe> probes;
  std::vector<std::vector<Run>> stretches;

  SortedProbes(const Traces& task, const float* weight) {
    const auto hears = [&](int64_t n) {
      return weight[n] != 0 && task.probe_seen[n] &&
             task.event_sequence[task.probe_seen[n] - 1] == task.probe_sequence[n];
    };
    probes.reserve(task.probes);
    std::vector<int32_t> place(task.types);
    for (int64_t first = 0, stop = 0, begin = 0; first < task.probes; first = stop, begin += kStretch) {
      std::fill(place.begin(), place.end(), 0);
      for (; stop < task.probes && task.probe_seen[stop] <= begin + kStretch; ++stop) {
        place[task.probe_target[stop]] += hears(stop);
      }
      std::vector<Run>& runs = stretches.emplace_back();
      int32_t end = probes.size();
      for (int target = 0; target < task.types; ++target) {
        if (const int32_t count = std::exchange(place[target], end)) runs.push_back({target, end += count});
      }
      probes.resize(end);
      for (int64_t n = first; n < stop; ++n) {
        if (!hears(n)) continue;
        probes[place[task.probe_target[n]]++] = {task.probe_time[n], int32_t(task.probe_seen[n] - 1 - begin),
                                                 weight[n]};
      }
    }
  }
};

class SourceBlock {
 public:
  SourceBlock(const Traces& traces, const Screen& task, const SortedProbes& sorted)
      : traces_(traces),
        task_(task),
        sorted_(sorted),
        table_((kStretch + 2) * kScreened),
        sums_(int64_t{traces.types} * 2 * kScreened),
        row_time_(kStretch + 2),
        row_of_(kStretch),
        lane_of_(traces.types) {
    for (int v = 0; v < kRateVectors; ++v) minus_rate_[v] = -load(task.rate + v * kLanes, std::min(kLanes, kScreened));
  }

  void run(int first_source) {
    const int lanes = std::min(kLanes, task_.count - first_source);
    std::fill(lane_of_.begin(), lane_of_.end(), -1);
    for (int lane = 0; lane < lanes; ++lane) lane_of_[task_.sources[first_source + lane]] = lane;
    const int64_t events = traces_.probes ? traces_.probe_seen[traces_.probes - 1] : 0;
    row_ = kNothing;
    int32_t next = 0;
    for (size_t stretch = 0; stretch < sorted_.stretches.size(); ++stretch) {
      tabulate(stretch * kStretch, std::min<int64_t>((stretch + 1) * kStretch, events));
      for (const auto& run : sorted_.stretches[stretch]) add_up(std::exchange(next, run.stop), run);
    }
    finish(first_source, lanes);
  }

 private:
  static constexpr int kRateVectors = (kScreened + kLanes - 1) / kLanes;
  enum { kNothing, kCarried };  // rows: no event yet in this sequence, and the last of the stretch before

  // `factor` times each timescale's decay.
  TPPNRI_INLINED void decay(float elapsed, float factor, Vec* out) const {
    for (int v = 0; v < kRateVectors; ++v) out[v] = forgetting(minus_rate_[v] * elapsed, splat<Vec>(factor));
  }

  void tabulate(int64_t begin, int64_t end) {
    if (row_ > kCarried) {
      std::copy_n(table_ + row_ * kScreened, kScreened, table_ + kCarried * kScreened);
      row_time_[kCarried] = row_time_[row_];
    }
    int32_t row = std::min<int32_t>(row_, kCarried), last = kCarried, *row_of = row_of_.data() - begin;
    const int32_t *type = traces_.event_type, *sequence = traces_.event_sequence;
    const int8_t* lane_of = lane_of_.data();
    for (int64_t event = begin; event < end; ++event) {
      if (event && sequence[event] != sequence[event - 1]) row = kNothing;
      if (const int lane = lane_of[type[event]]; __builtin_expect(lane >= 0, 0)) {
        Vec left[kRateVectors], added{};
        added[lane] = 1.0f;
        row_time_[++last] = traces_.event_time[event];
        decay(row ? row_time_[last] - row_time_[row] : 0.0, 1.0f, left);
        for (int h = 0; h < kScreened; ++h) {
          table_[last * kScreened + h] = table_[row * kScreened + h] * floats(left)[h] + added;
        }
        row = last;
      }
      row_of[event] = row;
    }
    row_ = row;
  }

  // The decays of a batch come first, so that the sums never wait for an exponential.
  TPPNRI_INLINED void add_up(int32_t next, SortedProbes::Run run) {
    Vec* sums = sums_ + int64_t{run.target} * 2 * kScreened;
    while (next < run.stop) {
      Vec factors[kBatch][kRateVectors];
      const Vec* rows[kBatch];
      int count = 0;
      for (const int32_t stop = std::min(next + kBatch, run.stop); next < stop; ++next) {
        const auto& probe = sorted_.probes[next];
        const int32_t row = row_of_[probe.last_event];
        decay(probe.time - row_time_[row], probe.weight, factors[count]);
        rows[count] = table_ + row * kScreened;
        count += row != kNothing;
      }
      if (!count) continue;
      Vec found[kScreened] = {}, squares[kScreened] = {};
      for (int n = 0; n < count; ++n) {
        TPPNRI_UNROLL
        for (int h = 0; h < kScreened; ++h) {
          const Vec weighted = rows[n][h] * floats(factors[n])[h];
          found[h] += weighted;
          squares[h] += weighted * weighted;
        }
      }
      TPPNRI_UNROLL
      for (int h = 0; h < kScreened; ++h) sums[h] += found[h], sums[kScreened + h] += squares[h];
    }
  }

  void finish(int first_source, int lanes) {
    const Vec tiny = splat<Vec>(1e-15f);
    Vec expected[kScreened];
    for (int h = 0; h < kScreened; ++h) expected[h] = load(task_.expected + h * task_.count + first_source, lanes);
    for (int64_t target = 0; target < traces_.types; ++target) {
      Vec *sums = sums_ + target * 2 * kScreened, best{};
      for (int h = 0; task_.jump[target] > 0 && h < kScreened; ++h) {
        const Vec usual = at_least(expected[h], tiny), found = at_least(sums[h], tiny), squares = sums[kScreened + h];
        const Vec ratio = found / usual, missing = usual - found;
        const Vec excess = found * (found / at_least(squares, tiny)) * (lane_log(ratio) - 1.0f + 1.0f / ratio);
        const Vec shortfall = missing * (missing / (4.0f * at_least(squares, usual * task_.jump[target])));
        best = at_least(expected[h] > 0.0f ? (missing < 0.0f ? excess : shortfall) : Vec{}, best);
      }
      store(task_.promise + target * task_.count + first_source, lanes, best);
      std::fill_n(sums, 2 * kScreened, Vec{});
    }
  }

  const Traces& traces_;
  const Screen& task_;
  const SortedProbes& sorted_;
  const Vectors table_, sums_;
  std::vector<double> row_time_;
  std::vector<int32_t> row_of_;  // per event of the stretch: the row that holds the traces after it
  std::vector<int8_t> lane_of_;
  Vec minus_rate_[kRateVectors];
  int32_t row_ = kNothing;
};

void screen(const Traces& traces, const Screen& task, int threads) {
  const SortedProbes sorted(traces, task.weight);
  std::atomic<int> next{0};
  run_parts(useful_threads(threads, vectors_for(task.count), 8.0 * traces.probes * task.count), [&](int) {
    SourceBlock block(traces, task, sorted);
    for (int first; (first = next.fetch_add(kLanes)) < task.count;) block.run(first);
  });
}

}  // namespace
}  // namespace tppnri
