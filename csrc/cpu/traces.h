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
    const auto of = [&](int64_t target) { return coefficients + target * task.width * kTimescales; };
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

// `sums` is [D, K, 2, kTimescales], zeroed: of the weighted traces and of their squares.
void collect(const Traces& task, const float* weight, double* sums, int threads) {
  const int64_t stride = int64_t{task.width} * 2 * kTraceVectors, count = stride * kLanes;
  share_targets(task, threads, [&](Share share, auto&& walk) {
    Vectors partial(share.count() * stride);
    std::vector<int64_t> seen(share.count());
    const auto flush = [&](int64_t j) {
      drain(floats(partial + j * stride), walk.width(share.first + j) * 2 * kTimescales,
            sums + (share.first + j) * count);
    };
    const auto ahead = [&](int64_t target) TPPNRI_INLINED {
      fetch(partial + (target - share.first) * stride, walk.width(target) * 2 * kTraceVectors);
    };
    walk.for_each_probe(ahead, [&](int64_t n, int64_t target) TPPNRI_INLINED {
      const int j = target - share.first;
      Vec* own = partial + j * stride;
      walk.read(n, [own, factor = weight[n]](int k, const Trace& trace, int) TPPNRI_INLINED {
        for (int v = 0; v < kTraceVectors; ++v) {
          const Vec weighted = trace.part[v] * factor;
          own[2 * k * kTraceVectors + v] += weighted;
          own[(2 * k + 1) * kTraceVectors + v] += weighted * weighted;
        }
      });
      if (++seen[j] % (2 * kBatch) == 0) flush(j);
    });
    for (int j = 0; j < share.count(); ++j) flush(j);
  });
}

}  // namespace
}  // namespace tppnri
