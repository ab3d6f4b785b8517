// The GPU's lane type: four targets, which move between registers and memory in one instruction.
#pragma once

#include <cuda_runtime.h>

#include "../cell.h"
#include "../intensity.h"

#define TPPNRI_DEVICE __device__ __forceinline__

namespace tppnri::cuda {

constexpr int kLanes = 4;

// Registers cannot be indexed, so a lane is chosen by comparisons.
struct alignas(16) Quad {
  float x, y, z, w;

  TPPNRI_DEVICE float get(int lane) const { return lane == 0 ? x : lane == 1 ? y : lane == 2 ? z : w; }
  TPPNRI_DEVICE Quad with(int lane, float value) const {
    return {lane == 0 ? value : x, lane == 1 ? value : y, lane == 2 ? value : z, lane == 3 ? value : w};
  }
};

#define TPPNRI_OPERATOR(op)                                                                                   \
  TPPNRI_INLINE Quad operator op(Quad a, Quad b) { return {a.x op b.x, a.y op b.y, a.z op b.z, a.w op b.w}; } \
  TPPNRI_INLINE Quad operator op(Quad a, float b) { return a op Quad{b, b, b, b}; }                           \
  TPPNRI_INLINE Quad operator op(float a, Quad b) { return Quad{a, a, a, a} op b; }
TPPNRI_OPERATOR(+)
TPPNRI_OPERATOR(-)
TPPNRI_OPERATOR(*)
#undef TPPNRI_OPERATOR

TPPNRI_INLINE Quad operator-(Quad a) { return {-a.x, -a.y, -a.z, -a.w}; }
TPPNRI_INLINE void operator+=(Quad& a, Quad b) { a = a + b; }

TPPNRI_INLINE Quad falling_sigmoid(Quad a) {
  return {tppnri::falling_sigmoid(a.x), tppnri::falling_sigmoid(a.y), tppnri::falling_sigmoid(a.z),
          tppnri::falling_sigmoid(a.w)};
}

TPPNRI_INLINE float sum(Quad a) { return (a.x + a.y) + (a.z + a.w); }

// Four multiply-adds.
TPPNRI_INLINE void add_dot(float& total, Quad a, Quad b) {
  total = total + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

TPPNRI_INLINE float* floats(Quad* quads) { return reinterpret_cast<float*>(quads); }

// Kahan's compensated sum, for gradients that gather terms from every step. Most cards are slow in double precision.
struct alignas(8) Sum {
  float value, error;
};

TPPNRI_INLINE Sum operator+(Sum sum, float term) {
  const float corrected = term - sum.error, value = sum.value + corrected;
  return {value, (value - sum.value) - corrected};
}

TPPNRI_INLINE void operator+=(Sum& sum, float term) { sum = sum + term; }

}  // namespace tppnri::cuda
