// A lane type holds one value per target: `float` here, a SIMD vector in cpu/vector.h. It has the arithmetic
// operators, comparisons for `?:`, and the functions below. Declare a vector's overloads before cell.h and
// intensity.h are included.
#pragma once

#include <cmath>

// Internal linkage keeps the linker from merging copies that were compiled for different instruction sets.
#ifdef __CUDACC__
#define TPPNRI_INLINE static __host__ __device__ __forceinline__
#else
#define TPPNRI_INLINE static inline __attribute__((always_inline))
#endif

namespace tppnri {

constexpr float kLog2E = 1.44269504089f;

// Saturates at a finite value.
TPPNRI_INLINE float lane_exp(float x) { return expf(x > 87.0f ? 87.0f : x); }
TPPNRI_INLINE float falling_sigmoid(float x) { return 1.0f / (1.0f + exp2f(x)); }

// Both keep a NaN in x.
TPPNRI_INLINE float at_most(float x, float limit) { return limit < x ? limit : x; }
TPPNRI_INLINE float at_least(float x, float limit) { return limit > x ? limit : x; }

// `x - 0` is the identity for every x, so compilers emit a plain broadcast.
template <class L>
TPPNRI_INLINE L splat(float x) {
  return x - L{};
}

}  // namespace tppnri
