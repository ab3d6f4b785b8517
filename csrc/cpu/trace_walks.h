// Two ways to move through the events and read each probe's traces, and how threads share the targets.
#pragma once

#include "traces_task.h"
#include "vector.h"

namespace tppnri {
namespace {

constexpr int kTraceVectors = kTimescales / kLanes;
// A trace older than this many timescales counts as 0, which keeps its square clear of denormal numbers.
constexpr float kForgotten = 28.0f;

struct Trace {
  Vec part[kTraceVectors];
};

TPPNRI_INLINE Vec timescales(const float* from, int v) { return load(from + v * kLanes, kLanes); }

// For positive, finite x; within 2e-7.
TPPNRI_INLINE Vec lane_log(Vec x) {
  constexpr int32_t kRootHalf = 0x3f3504f3;
  const IntVec exponent = ((IntVec)x - kRootHalf) >> 23;
  const Vec mantissa = (Vec)((IntVec)x - exponent * (1 << 23));
  const Vec s = (mantissa - 1.0f) / (mantissa + 1.0f), z = s * s;
  return __builtin_convertvector(exponent, Vec) * 0.6931471806f +
         s * (2.0f + z * (0.6666666667f + z * (0.4f + z * (0.2857142857f + z * 0.2222222222f))));
}

// x * exp(exponent), or 0 if that is long forgotten.
TPPNRI_INLINE Vec forgetting(Vec exponent, Vec x) { return exponent > -kForgotten ? x * lane_exp(exponent) : Vec{}; }

template <class T>
TPPNRI_INLINE void fetch(const T* from, int count) {
  for (size_t byte = 0; byte < count * sizeof(T); byte += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(from) + byte);
}

// The targets of one walk: a range with about its share of the work.
struct Share {
  int first, stop;
  int count() const { return stop - first; }
};

// What both ways share. Each adds read(n, visit), which calls visit(k, trace, chain) for the candidates of probe n,
// though it may leave out traces that are 0. Sums that are split by `chain` need not wait for each other.
class Walk {
 public:
  static constexpr int kChains = 4;

  Walk(const Traces& task, Share share)
      : task_(task), needed_(task.types + 2), width_(task.types), fetches_(share.count() > kTargetsInCache) {
    for (int v = 0; v < kTraceVectors; ++v) minus_rate_.part[v] = -timescales(task.rate, v);
    for (int target = share.first; target < share.stop; ++target) {
      width_[target] = task.offsets[target + 1] - task.offsets[target];
      for (int k = 0; k < width_[target]; ++k) needed_[candidates(target)[k]] = true;
    }
  }

  // How many candidates the target has; 0 if it is not in the share.
  int width(int target) const { return width_[target]; }
  int widest() const { return *std::max_element(width_.begin(), width_.end()); }

  // Calls work(n, target) for the probes of the targets that have a width, in order. They are picked out a batch ahead,
  // without a branch, and ahead(target) can fetch what a target will need: among thousands, it has left the cache.
  template <class Ahead, class Work>
  TPPNRI_INLINED void for_each_probe(Ahead ahead, Work work) {
    const int32_t* target = task_.probe_target;
    const int* width = width_.data();
    for (int64_t first = 0; first < task_.probes; first += kPicked) {
      int32_t picked[kPicked], count = 0;
      for (int64_t n = first, stop = std::min(first + kPicked, task_.probes); n < stop; ++n) {
        picked[count] = n;
        count += width[target[n]] > 0;
      }
      for (int i = 0; i < count; ++i) {
        if (i + kAhead < count && fetches_) {
          const int later = target[picked[i + kAhead]];
          fetch(candidates(later), width[later]);
          ahead(later);
        }
        work(picked[i], int64_t{target[picked[i]]});
      }
    }
  }

 protected:
  const int32_t* candidates(int64_t target) const { return task_.candidates + task_.offsets[target]; }

  // Calls apply(event) for the new events before probe n that any target reads. They too are picked out ahead.
  template <class Apply>
  TPPNRI_INLINED void for_each_event_before(int64_t n, Apply apply) {
    for (const int32_t stop = task_.probe_seen[n];;) {
      for (; pending_[next_] < stop; ++next_) apply(pending_[next_]);
      if (scanned_ >= stop) return;
      const uint8_t *needed = needed_.data(), all = needed[task_.types];
      const int64_t end = std::min<int64_t>(scanned_ + kPicked, task_.probe_seen[task_.probes - 1]);
      int count = next_ = 0;
      for (int64_t event = scanned_; event < end; ++event) {
        pending_[count] = event;
        count += needed[task_.event_type[event]] | all;
      }
      pending_[count] = INT32_MAX, scanned_ = end;
    }
  }

  const Traces& task_;
  Trace minus_rate_;
  std::vector<uint8_t> needed_;

 private:
  static constexpr int kPicked = 1024, kAhead = 6, kTargetsInCache = 256;

  std::vector<int> width_;
  const bool fetches_;
  int32_t pending_[kPicked + 1] = {INT32_MAX};
  int next_ = 0;
  int64_t scanned_ = 0;
};

// For few candidates. A trace is stored as its source's last event left it, and decayed when it is read.
class LazyWalk : public Walk {
 public:
  static constexpr bool kReadsAll = false;

  LazyWalk(const Traces& task, Share share)
      : Walk(task, share),
        stored_((task.types + 2) * kTraceVectors),
        time_(task.types + 2),
        sequence_(task.types + 2, -1),
        active_(widest() + 1) {
    std::fill_n(floats(stored_ + (task.types + 1) * kTraceVectors), kTimescales, 1.0f);  // the start, at time 0
  }

  template <class Visit>
  TPPNRI_INLINED void read(int64_t n, Visit visit) {
    for_each_event_before(n, [&](int32_t event) TPPNRI_INLINED {
      apply(task_.event_type[event], event);
      if (needed_[task_.types]) apply(task_.types, event);
    });
    const int32_t target = task_.probe_target[n], *sources = candidates(target);
    const int32_t sequence = task_.probe_sequence[n], *last_sequence = sequence_.data();
    const double time = task_.probe_time[n];
    sequence_.back() = sequence;
    int count = 0, *active = active_.data();
    for (int k = 0, stop = width(target); k < stop; ++k) {
      active[count] = k;
      count += last_sequence[sources[k]] == sequence;
    }
    for (int a = 0; a < count; ++a) visit(active[a], decayed(sources[active[a]], time), 0);
  }

 private:
  TPPNRI_INLINED Trace decayed(int source, double time) const {
    const float elapsed = time - time_[source];
    Trace trace;
    for (int v = 0; v < kTraceVectors; ++v) {
      trace.part[v] = forgetting(minus_rate_.part[v] * elapsed, stored_[source * kTraceVectors + v]);
    }
    return trace;
  }

  TPPNRI_INLINED void apply(int source, int32_t event) {
    const int32_t sequence = task_.event_sequence[event];
    const Trace trace = sequence_[source] == sequence ? decayed(source, task_.event_time[event]) : Trace{};
    for (int v = 0; v < kTraceVectors; ++v) stored_[source * kTraceVectors + v] = trace.part[v] + 1.0f;
    time_[source] = task_.event_time[event];
    sequence_[source] = sequence;
  }

  Vectors stored_;
  std::vector<double> time_;
  std::vector<int32_t> sequence_;  // of each source's last event
  std::vector<int> active_;
};

// For targets that read most sources. All traces are stored as of one recent time, so they share one decay.
class EagerWalk : public Walk {
 public:
  static constexpr bool kReadsAll = true;

  EagerWalk(const Traces& task, Share share)
      : Walk(task, share),
        stored_((task.types + 2) * kTraceVectors),
        longest_epoch_(kLargestExponent / *std::max_element(task.rate, task.rate + kTimescales)) {}

  template <class Visit>
  TPPNRI_INLINED void read(int64_t n, Visit visit) {
    const double time = task_.probe_time[n];
    Vec *const stored = stored_, *const all = stored + task_.types * kTraceVectors, *const start = all + kTraceVectors;
    if (sequence_ != task_.probe_sequence[n]) {
      sequence_ = task_.probe_sequence[n], epoch_ = time;
      std::fill(stored, start, Vec{});
      std::copy_n(decay(time).part, kTraceVectors, start);
    } else if (time - epoch_ > longest_epoch_) {
      const Trace left = decay(time - std::exchange(epoch_, time));
      for (Vec* trace = stored; trace <= start; trace += kTraceVectors) {
        for (int v = 0; v < kTraceVectors; ++v) trace[v] *= left.part[v];
      }
    }
    for_each_event_before(n, [&](int32_t event) TPPNRI_INLINED {
      if (task_.event_sequence[event] != sequence_) return;
      const Trace added = decay(epoch_ - task_.event_time[event]);
      Vec* own = stored + task_.event_type[event] * kTraceVectors;
      for (int v = 0; v < kTraceVectors; ++v) own[v] += added.part[v], all[v] += added.part[v];
    });

    const Trace left = decay(time - epoch_);
    const int32_t target = task_.probe_target[n], *sources = candidates(target), stop = width(target);
    const auto read_one = [&](int k, int chain) TPPNRI_INLINED {
      Trace trace;
      for (int v = 0; v < kTraceVectors; ++v) trace.part[v] = stored[sources[k] * kTraceVectors + v] * left.part[v];
      visit(k, trace, chain);
    };
    int k = 0;
    for (; k + kChains <= stop; k += kChains) {
      TPPNRI_UNROLL
      for (int chain = 0; chain < kChains; ++chain) read_one(k + chain, chain);
    }
    for (; k < stop; ++k) read_one(k, 0);
  }

 private:
  static constexpr float kLargestExponent = 24.0f;

  TPPNRI_INLINED Trace decay(float elapsed) const {
    Trace trace;
    for (int v = 0; v < kTraceVectors; ++v) trace.part[v] = forgetting(minus_rate_.part[v] * elapsed, splat<Vec>(1.0f));
    return trace;
  }

  const Vectors stored_;
  const double longest_epoch_;
  double epoch_ = 0;
  int32_t sequence_ = -1;
};

// Calls work(share, walk) for shares of the targets, each on one thread.
template <class Work>
void share_targets(const Traces& task, int threads, Work work) {
  constexpr int kPerProbe = 4, kPerWalk = 48, kLazyOverEager = 5;  // costs, in readings of one trace
  if (!task.probes) return;
  std::vector<int64_t> before(task.types + 1);
  int64_t probes = 0;
  for (int64_t target = 0; target < task.types; ++target) {
    const int64_t count = task.offsets[target + 1] - task.offsets[target];
    probes += count ? task.probes_of[target] : 0;
    before[target + 1] = before[target] + task.probes_of[target] * (count ? count + kPerProbe : 0);
  }
  const int64_t total = before.back(), events = std::max<int64_t>(task.probe_seen[task.probes - 1], 1);
  const int64_t heard = events / (task.probe_sequence[task.probes - 1] + int64_t{1}) / 2;  // by an average probe
  const bool eager = probes && kLazyOverEager * std::min(total / probes - kPerProbe, heard) > task.types + 2;

  // Fewer targets at a time stay in the cache, which is worth several walks as long as those cost little.
  const int parts = useful_threads(threads, task.types, 100.0 * total);
  const int walks = std::clamp<int64_t>(total / (kPerWalk * parts * std::max(events, task.probes)), 1, task.types);
  const int shares = parts * walks;
  const auto boundary = [&](int share) -> int {
    if (share == shares) return task.types;
    return std::lower_bound(before.begin(), before.end() - 1, total * share / shares) - before.begin();
  };
  run_parts(parts, [&](int part) {
    for (int index = part; index < shares; index += parts) {
      const Share share{boundary(index), boundary(index + 1)};
      eager ? work(share, EagerWalk(task, share)) : work(share, LazyWalk(task, share));
    }
  });
}

}  // namespace
}  // namespace tppnri
