// Sums over source traces. Each target belongs to one thread, so results do not depend on the thread count.
#pragma once

#include "traces_task.h"
#include "vector.h"

namespace tppnri {
namespace {

constexpr int kTraceVectors = kTimescales / kLanes;
// A trace older than this many timescales counts as 0, which keeps its square clear of denormal numbers.
constexpr float kForgotten = 28.0f;
// Sums move from float to double after this many probes of a target.
constexpr int kBatch = 128;

struct Trace {
  Vec part[kTraceVectors];
};

TPPNRI_INLINE Vec timescales(const float* from, int v) { return load(from + v * kLanes, kLanes); }

// The targets of one walk: a range with about its share of the probes.
struct Share {
  int first, stop;
  int count() const { return stop - first; }
};

template <class Work>
void share_targets(const Traces& task, int threads, Work work) {
  const int parts = useful_threads(threads, task.types, 100.0 * task.probes * (task.width + 4));
  std::vector<int64_t> before(task.types + 1);
  for (int64_t n = 0; n < task.probes; ++n) ++before[task.probe_target[n] + 1];
  std::partial_sum(before.begin(), before.end(), before.begin());
  // Fewer targets at a time stay in the cache, which is worth several walks as long as those cost little.
  const int64_t events = task.probes ? task.probe_seen[task.probes - 1] : 0;
  const int walks = std::clamp<int64_t>(task.probes * task.width / (48 * parts * (events + 1)), 1, task.types);
  const int shares = parts * walks;
  const auto boundary = [&](int share) -> int {
    if (share == shares) return task.types;
    return std::lower_bound(before.begin(), before.end() - 1, task.probes * share / shares) - before.begin();
  };
  run_parts(parts, [&](int part) {
    for (int share = part; share < shares; share += parts) work(Share{boundary(share), boundary(share + 1)});
  });
}

// Moves through the events. A trace is stored as its source's last event left it, and decayed when it is read.
class TraceWalk {
 public:
  explicit TraceWalk(const Traces& task)
      : task_(task), stored_((task.types + 2) * kTraceVectors), time_(task.types + 2), sequence_(task.types + 3, -1),
        active_(task.width + 1) {
    for (int v = 0; v < kTraceVectors; ++v) minus_rate_.part[v] = -timescales(task.rate, v);
    std::fill_n(floats(stored_ + (task.types + 1) * kTraceVectors), kTimescales, 1.0f);  // the start, at time 0
  }

  // Calls visit(k, trace) for each candidate of probe n that has had an event in the probe's sequence.
  template <class Visit>
  TPPNRI_INLINED void read(int64_t n, Visit visit) {
    for (; next_ < task_.probe_seen[n]; ++next_) {
      apply(task_.event_type[next_]);
      apply(task_.types);
    }
    const int32_t* sources = task_.candidates + int64_t{task_.probe_target[n]} * task_.width;
    const int32_t sequence = task_.probe_sequence[n], *last_sequence = sequence_.data() + 1;
    const double time = task_.probe_time[n];
    sequence_.back() = sequence;
    int count = 0, *active = active_.data();
    for (int k = 0, width = task_.width; k < width; ++k) {
      active[count] = k;
      count += last_sequence[sources[k]] == sequence;
    }
    for (int a = 0; a < count; ++a) visit(active[a], decayed(sources[active[a]], time));
  }

 private:
  TPPNRI_INLINED Trace decayed(int source, double time) const {
    const float elapsed = time - time_[source];
    Trace trace;
    for (int v = 0; v < kTraceVectors; ++v) {
      const Vec exponent = minus_rate_.part[v] * elapsed;
      trace.part[v] = exponent > -kForgotten ? stored_[source * kTraceVectors + v] * lane_exp(exponent) : Vec{};
    }
    return trace;
  }

  TPPNRI_INLINED void apply(int source) {
    const int32_t sequence = task_.event_sequence[next_];
    const Trace trace = sequence_[source + 1] == sequence ? decayed(source, task_.event_time[next_]) : Trace{};
    for (int v = 0; v < kTraceVectors; ++v) stored_[source * kTraceVectors + v] = trace.part[v] + 1.0f;
    time_[source] = task_.event_time[next_];
    sequence_[source + 1] = sequence;
  }

  const Traces& task_;
  Vectors stored_;
  std::vector<double> time_;
  std::vector<int32_t> sequence_;  // shifted by one, so that the source -1 is never in a sequence
  std::vector<int> active_;
  Trace minus_rate_;
  int64_t next_ = 0;
};

TPPNRI_INLINE Vec products(const Trace& trace, const float* coefficients) {
  Vec total{};
  for (int v = 0; v < kTraceVectors; ++v) total += trace.part[v] * timescales(coefficients, v);
  return total;
}

// Adds `count` floats to doubles, and zeroes them.
inline void drain(float* __restrict from, int count, double* __restrict to) {
  for (int i = 0; i < count; ++i) to[i] += from[i];
  std::fill_n(from, count, 0.0f);
}

void respond(const Traces& task, const float* coefficients, double* response, int threads) {
  share_targets(task, threads, [&](Share share) {
    TraceWalk walk(task);
    for (int64_t n = 0; n < task.probes; ++n) {
      const int64_t target = task.probe_target[n];
      if (target < share.first || target >= share.stop) continue;
      const float* own = coefficients + target * task.width * kTimescales;
      Vec total{};
      walk.read(n, [&](int k, const Trace& trace) TPPNRI_INLINED { total += products(trace, own + k * kTimescales); });
      response[n] = sum(total);
    }
  });
}

// `sums` is [D, K, 2, kTimescales], zeroed: of the weighted traces and of their squares.
void collect(const Traces& task, const float* weight, double* sums, int threads) {
  const int64_t stride = int64_t{task.width} * 2 * kTraceVectors, count = stride * kLanes;
  share_targets(task, threads, [&](Share share) {
    TraceWalk walk(task);
    Vectors partial(share.count() * stride);
    std::vector<int64_t> seen(share.count());
    const auto flush = [&](int64_t j) { drain(floats(partial + j * stride), count, sums + (share.first + j) * count); };
    for (int64_t n = 0; n < task.probes; ++n) {
      const int j = task.probe_target[n] - share.first;
      if (j < 0 || j >= share.count()) continue;
      Vec* own = partial + j * stride;
      walk.read(n, [own, factor = weight[n]](int k, const Trace& trace) TPPNRI_INLINED {
        for (int v = 0; v < kTraceVectors; ++v) {
          const Vec weighted = trace.part[v] * factor;
          own[2 * k * kTraceVectors + v] += weighted;
          own[(2 * k + 1) * kTraceVectors + v] += weighted * weighted;
        }
      });
      if (++seen[j] % (2 * kBatch) == 0) flush(j);
    }
    for (int j = 0; j < share.count(); ++j) flush(j);
  });
}

}  // namespace
}  // namespace tppnri
