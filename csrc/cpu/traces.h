// Sums over source traces: weighted, for each probe, and over the probes of each target.
#pragma once

#include "trace_walks.h"

namespace tppnri {
namespace {

// Sums move from float to double after this many probes of a target.
constexpr int kBatch = 128;

TPPNRI_INLINE Vec products(const Trace& trace, const float* coefficients) {
  Vec total = trace.part[0] * timescales(coefficients, 0);
  for (int v = 1; v < kTraceVectors; ++v) total += trace.part[v] * timescales(coefficients, v);
  return total;
}

TPPNRI_INLINE Vec joined(const Vec (&chains)[Walk::kChains]) {
  return (chains[0] + chains[1]) + (chains[2] + chains[3]);
}

// Adds `count` floats to doubles, and zeroes them.
inline void drain(float* __restrict from, int count, double* __restrict to) {
  for (int i = 0; i < count; ++i) to[i] += from[i];
  std::fill_n(from, count, 0.0f);
}

// `response` is zeroed.
void respond(const Traces& task, const float* coefficients, float* response, int threads) {
  share_targets(task, threads, [&](Share, auto&& walk) {
    const auto of = [&](int64_t target) { return coefficients + task.offsets[target] * kTimescales; };
    const auto ahead = [&](int64_t target) TPPNRI_INLINED { fetch(of(target), walk.width(target) * kTimescales); };
    walk.for_each_probe(ahead, [&](int64_t n, int64_t target) TPPNRI_INLINED {
      const float* own = of(target);
      Vec total[Walk::kChains] = {};
      walk.read(n, [&](int k, const Trace& trace, int chain)
                       TPPNRI_INLINED { total[chain] += products(trace, own + k * kTimescales); });
      response[n] = sum(joined(total));
    });
  });
}

// `sums` is [C, 2, kTimescales], zeroed: of the weighted traces and of their squares.
void collect(const Traces& task, const float* weight, double* sums, int threads) {
  constexpr int kPerCandidate = 2 * kTraceVectors;
  share_targets(task, threads, [&](Share share, auto&& walk) {
    const int64_t* offsets = task.offsets;
    const Vectors partial((offsets[share.stop] - offsets[share.first]) * kPerCandidate);
    const auto of = [&](int64_t target) { return partial + (offsets[target] - offsets[share.first]) * kPerCandidate; };
    const auto flush = [&](int64_t target) {
      drain(floats(of(target)), walk.width(target) * 2 * kTimescales, sums + offsets[target] * 2 * kTimescales);
    };
    const auto ahead = [&](int64_t target) TPPNRI_INLINED { fetch(of(target), walk.width(target) * kPerCandidate); };
    std::vector<int64_t> seen(task.types);
    walk.for_each_probe(ahead, [&](int64_t n, int64_t target) TPPNRI_INLINED {
      Vec* own = of(target);
      walk.read(n, [own, factor = weight[n]](int k, const Trace& trace, int) TPPNRI_INLINED {
        for (int v = 0; v < kTraceVectors; ++v) {
          const Vec weighted = trace.part[v] * factor;
          own[2 * k * kTraceVectors + v] += weighted;
          own[(2 * k + 1) * kTraceVectors + v] += weighted * weighted;
        }
      });
      if (++seen[target] % (2 * kBatch) == 0) flush(target);
    });
    for (int target = share.first; target < share.stop; ++target) flush(target);
  });
}

}  // namespace
}  // namespace tppnri
