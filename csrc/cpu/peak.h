// Nothing but independent multiply-adds: timing this gives the core's arithmetic peak.
#pragma once

#include "vector.h"

namespace tppnri {
namespace {

// Returns the number of floating-point operations done.
inline double multiply_adds(int64_t rounds) {
  constexpr int kChains = 12;
  volatile float opaque = 0.5f;
  const Vec factor = splat<Vec>(opaque);
  Vec chains[kChains];
  for (Vec& chain : chains) chain = splat<Vec>(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    TPPNRI_UNROLL
    for (int i = 0; i < kChains; ++i) chains[i] = chains[i] * factor + factor;
  }
  TPPNRI_UNROLL
  for (int i = 0; i < kChains; ++i) opaque = sum(chains[i]);
  return 2.0 * kLanes * kChains * rounds;
}

}  // namespace
}  // namespace tppnri
