// The intensity at each probe and the base rate's share of it, added up without an array for either.
#pragma once

#include "traces_task.h"
#include "vector.h"

namespace tppnri {
namespace {

// Rates are multiplied up, so that a logarithm is seldom needed.
struct TargetShares {
  double product = 1, logs = 0, share = 0, square = 0, rate = 0;
};

inline void add_shares(const Traces& traces, const Shares& task, int64_t first, int64_t stop, TargetShares* targets) {
  constexpr double kLeastRate = 1e-15, kFarFromOne = 1e200;
  Vec left = splat<Vec>(1.0f);
  for (int64_t n = first; n < stop; ++n) {
    const int lane = (n - first) % kLanes;
    if (task.lowered && !lane) left = lane_exp(-load(task.lowered + n, std::min<int64_t>(stop - n, kLanes)));
    const int64_t target = traces.probe_target[n];
    const int64_t cell = task.sequences == 1 ? target : target * task.sequences + traces.probe_sequence[n];
    const double base = task.base[cell] * left[lane];
    const double rate = std::max(base + task.added[n], kLeastRate), inverse = 1 / rate, share = base * inverse;
    TargetShares& own = targets[target];
    own.share += share, own.square += share * share, own.rate += rate, own.product *= rate;
    if (own.product > kFarFromOne || own.product < 1 / kFarFromOne) own.logs += std::log(std::exchange(own.product, 1));
    if (task.sequences > 1) task.credited[cell] += share;
    if (task.inverse) task.inverse[n] = inverse, task.share[n] = share;
  }
}

// The blocks do not depend on the thread count, so neither do the sums. A cell of `credited` lies in one block.
void shares(const Traces& traces, const Shares& task, int threads) {
  const int64_t types = traces.types, blocks = std::clamp<int64_t>(traces.probes / (16 * types + 8192), 1, 64);
  const auto boundary = [&](int64_t block) -> int64_t {
    const int64_t n = traces.probes * block / blocks;
    if (task.sequences == 1 || n == traces.probes) return n;
    return std::lower_bound(traces.probe_sequence, traces.probe_sequence + n, traces.probe_sequence[n]) -
           traces.probe_sequence;
  };
  std::vector<TargetShares> sums(blocks * types);
  std::atomic<int64_t> next{0};
  run_parts(useful_threads(threads, blocks, 30.0 * traces.probes), [&](int) {
    for (int64_t block; (block = next++) < blocks;) {
      add_shares(traces, task, boundary(block), boundary(block + 1), &sums[block * types]);
    }
  });
  for (int64_t index = 0; index < blocks * types; ++index) {
    const TargetShares& own = sums[index];
    const int64_t target = index % types;
    task.totals[target] += own.logs + std::log(own.product);
    task.totals[types + target] += own.square;
    task.totals[2 * types + target] += own.rate;
    if (task.sequences == 1) task.credited[target] += own.share;
  }
}

}  // namespace
}  // namespace tppnri
