// `Vec`: kLanes floats, in GCC's vector extensions, with intrinsics only where they are faster.
// Everything that is compiled per instruction set lives in an unnamed namespace.
#pragma once

#include "../lane.h"
#include "kernels.h"

#define TPPNRI_UNROLL _Pragma("GCC unroll 32")
#define TPPNRI_INLINED __attribute__((always_inline))

namespace tppnri {

constexpr int kLanes = TPPNRI_LANES;
typedef float Vec __attribute__((vector_size(4 * kLanes)));
typedef int32_t IntVec __attribute__((vector_size(4 * kLanes)));

TPPNRI_INLINE int vectors_for(int floats) { return (floats + kLanes - 1) / kLanes; }
TPPNRI_INLINE float* floats(Vec* vectors) { return reinterpret_cast<float*>(vectors); }
TPPNRI_INLINE const float* floats(const Vec* vectors) { return reinterpret_cast<const float*>(vectors); }

// `load` and `store` touch the first min(count, kLanes) floats; the other lanes load as 0.
#if TPPNRI_LANES == 16

TPPNRI_INLINE __mmask16 first_lanes(int count) { return count >= kLanes ? 0xffff : (1u << count) - 1; }
TPPNRI_INLINE Vec load(const float* from, int count) { return _mm512_maskz_loadu_ps(first_lanes(count), from); }
TPPNRI_INLINE void store(float* to, int count, Vec x) { _mm512_mask_storeu_ps(to, first_lanes(count), x); }
TPPNRI_INLINE Vec at_most(Vec x, Vec limit) { return _mm512_min_ps(limit, x); }
TPPNRI_INLINE Vec at_least(Vec x, Vec limit) { return _mm512_max_ps(limit, x); }
TPPNRI_INLINE bool any(Vec x) { return _mm512_cmp_ps_mask(x, Vec{}, _CMP_NEQ_UQ); }
TPPNRI_INLINE float sum(Vec x) { return _mm512_reduce_add_ps(x); }
TPPNRI_INLINE Vec nearest_integer(Vec x) { return _mm512_roundscale_ps(x, _MM_FROUND_NO_EXC); }
TPPNRI_INLINE Vec times_power_of_two(Vec x, Vec exponent) { return _mm512_scalef_ps(x, exponent); }
// These instructions overflow to infinity and underflow to 0 by themselves.
TPPNRI_INLINE Vec safe_exponent(Vec x) { return x; }

#else

TPPNRI_INLINE Vec load(const float* from, int count) {
  Vec x{};
  if (count >= kLanes) {
    std::memcpy(&x, from, sizeof x);
  } else {
    for (int lane = 0; lane < count; ++lane) x[lane] = from[lane];
  }
  return x;
}
TPPNRI_INLINE void store(float* to, int count, Vec x) {
  if (count >= kLanes) {
    std::memcpy(to, &x, sizeof x);
  } else {
    for (int lane = 0; lane < count; ++lane) to[lane] = x[lane];
  }
}
#if TPPNRI_LANES == 8
TPPNRI_INLINE Vec at_most(Vec x, Vec limit) { return _mm256_min_ps(limit, x); }
TPPNRI_INLINE Vec at_least(Vec x, Vec limit) { return _mm256_max_ps(limit, x); }
#else
TPPNRI_INLINE Vec at_most(Vec x, Vec limit) { return limit < x ? limit : x; }
TPPNRI_INLINE Vec at_least(Vec x, Vec limit) { return limit > x ? limit : x; }
#endif
TPPNRI_INLINE bool any(Vec x) {
  bool found = false;
  for (int lane = 0; lane < kLanes; ++lane) found |= x[lane] != 0.0f;
  return found;
}
TPPNRI_INLINE float sum(Vec x) {
  float total = 0.0f;
  for (int lane = 0; lane < kLanes; lane += 2) total += x[lane] + x[lane + 1];
  return total;
}
// Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
constexpr float kRounder = 12582912.0f;
TPPNRI_INLINE Vec nearest_integer(Vec x) { return (x + kRounder) - kRounder; }
TPPNRI_INLINE Vec times_power_of_two(Vec x, Vec exponent) {
  typedef uint32_t Bits __attribute__((vector_size(4 * kLanes)));
  return x * (Vec)((Bits)(exponent + (kRounder + 127.0f)) << 23);
}
TPPNRI_INLINE Vec safe_exponent(Vec x) { return at_least(at_most(x, splat<Vec>(120.0f)), splat<Vec>(-127.0f)); }

#endif

// Within 2e-7 of exp near 0, and exactly 1 there. Gives 0 below -88 and saturates above 87.
TPPNRI_INLINE Vec lane_exp(Vec x) {
  const Vec power = at_least(at_most(x * kLog2E, splat<Vec>(125.0f)), splat<Vec>(-127.0f));
  const Vec whole = nearest_integer(power), f = power - whole;
  const Vec tail = 5.550732851e-2f + f * (9.671512718e-3f + f * 1.326472712e-3f);
  return times_power_of_two(1.0f + f * (0.6931469776f + f * (0.2402224208f + f * tail)), whole);
}

// 1 / (1 + 2^x) within 2e-7. The fractional power is a ratio of quadratics, which shares the sigmoid's division.
TPPNRI_INLINE Vec falling_sigmoid(Vec x) {
  const Vec power = safe_exponent(x), whole = nearest_integer(power), f = power - whole;
  const Vec even = f * f + 25.03910668f, denominator = even - 8.67783884f * f;
  return denominator / (denominator + times_power_of_two(even + 8.67783884f * f, whole));
}

TPPNRI_INLINE void add_to(float* to, int count, Vec x) { store(to, count, load(to, count) + x); }

namespace {

// Interleaves the lower (Half = 0) or upper halves of a and b.
template <int Half, int... Lane>
TPPNRI_INLINE Vec zip(Vec a, Vec b, std::integer_sequence<int, Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (Lane / 2 + Half * kLanes / 2 + Lane % 2 * kLanes)...);
#else
  return __builtin_shuffle(a, b, IntVec{(Lane / 2 + Half * kLanes / 2 + Lane % 2 * kLanes)...});
#endif
}

TPPNRI_INLINE void transpose(Vec (&rows)[kLanes]) {
  TPPNRI_UNROLL
  for (int round = 1; round < kLanes; round *= 2) {
    Vec zipped[kLanes];
    TPPNRI_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      zipped[2 * i] = zip<0>(rows[i], rows[i + kLanes / 2], std::make_integer_sequence<int, kLanes>{});
      zipped[2 * i + 1] = zip<1>(rows[i], rows[i + kLanes / 2], std::make_integer_sequence<int, kLanes>{});
    }
    TPPNRI_UNROLL
    for (int i = 0; i < kLanes; ++i) rows[i] = zipped[i];
  }
}

// From a row-major [rows, width] table, of which at most kLanes rows are used, to one vector per column.
inline void load_columns(const float* table, int rows, int width, Vec* columns) {
  for (int first = 0; first < width; first += kLanes) {
    Vec block[kLanes];
    TPPNRI_UNROLL
    for (int i = 0; i < kLanes; ++i) block[i] = i < rows ? load(table + i * width + first, width - first) : Vec{};
    transpose(block);
    TPPNRI_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (first + i < width) columns[first + i] = block[i];
    }
  }
}

// The reverse: `write` is `store` or `add_to`.
template <void (*write)(float*, int, Vec)>
void write_columns(const Vec* columns, int rows, int width, float* table) {
  for (int first = 0; first < width; first += kLanes) {
    Vec block[kLanes];
    TPPNRI_UNROLL
    for (int i = 0; i < kLanes; ++i) block[i] = first + i < width ? columns[first + i] : Vec{};
    transpose(block);
    TPPNRI_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (i < rows) write(table + i * width + first, width - first, block[i]);
    }
  }
}

// Zeroed vectors on the heap.
class Vectors {
 public:
  explicit Vectors(size_t count) : memory_(count * sizeof(Vec)) {}
  operator Vec*() const { return static_cast<Vec*>(memory_.data()); }

 private:
  Memory memory_;
};

}  // namespace
}  // namespace tppnri
