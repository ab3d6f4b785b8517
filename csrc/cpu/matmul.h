// Small matrix products on register tiles. Sizes are run-time values, so no hidden size is padded.
#pragma once

#include "vector.h"

namespace tppnri {
namespace {

// A tile holds 5 rows of this many vectors: 20 of 32 registers with AVX-512, and 10 of 16 without.
constexpr int kTileWidth = kLanes == 16 ? 4 : 2;

template <int N>
using Size = std::integral_constant<int, N>;

// Covers 0..count with calls tile(first, Size<width>), avoiding a narrow last tile where it can.
template <class Tile>
TPPNRI_INLINE void for_column_tiles(int count, Tile&& tile) {
  int first = 0;
  if constexpr (kTileWidth == 4) {
    for (; count - first >= 4 && count - first != 5; first += 4) tile(first, Size<4>{});
    if (count - first >= 3) tile(first, Size<3>{}), first += 3;
  }
  for (; count - first >= 2; first += 2) tile(first, Size<2>{});
  if (first < count) tile(first, Size<1>{});
}

// The same with heights of 5 and 4, which make up every count from 12 on. A tile one vector wide must be tall,
// or its few sums would wait for each other.
template <bool Tall = false, class Tile>
TPPNRI_INLINE void for_row_tiles(int count, Tile&& tile) {
  int first = 0;
  if constexpr (Tall) {
    for (; count - first >= 10 && (count - first) % 8; first += 10) tile(first, Size<10>{});
    for (; count - first >= 8; first += 8) tile(first, Size<8>{});
  }
  for (; count - first >= 5 && (count - first >= 20 || (count - first) % 4); first += 5) tile(first, Size<5>{});
  for (; count - first >= 4; first += 4) tile(first, Size<4>{});
  for (; first < count; ++first) tile(first, Size<1>{});
}

// A matrix of scalars, stored so that the weights of neighbouring outputs lie side by side.
class Weights {
 public:
  template <class At>
  Weights(int outputs, int inputs, At&& at) : outputs(outputs), inputs(inputs), values(outputs * inputs) {
    for (int k = 0; k < inputs; ++k) {
      for (int o = 0; o < outputs; ++o) values[k * outputs + o] = at(o, k);
    }
  }

  const int outputs, inputs;
  std::vector<float> values;
};

// Fetches memory into the second-level cache a line at a time, behind arithmetic. It may run past the end.
class Prefetcher {
 public:
  Prefetcher(const Vec* base, int offset) : address_(reinterpret_cast<uintptr_t>(base) + offset * sizeof(Vec)) {}
  TPPNRI_INLINED void step() {
    __builtin_prefetch(reinterpret_cast<const void*>(address_), 0, 2);
    address_ += kTileWidth * sizeof(Vec) / 4;
  }

 private:
  uintptr_t address_;
};

// For each of Width vectors v and each output o: finish(v, o, start(v, o) + sum over k of w(o, k) x[v * stride + k]).
template <int Width, class Start, class Finish>
TPPNRI_INLINE void multiply(const Weights& w, const Vec* x, int stride, Prefetcher& ahead, Start&& start,
                            Finish&& finish) {
  const int outputs = w.outputs, inputs = w.inputs;
  for_row_tiles<Width == 1>(outputs, [&](int first, auto height) TPPNRI_INLINED {
    constexpr int kHeight = decltype(height)::value;
    Vec sums[Width][kHeight];
    TPPNRI_UNROLL
    for (int i = 0; i < Width * kHeight; ++i) sums[i / kHeight][i % kHeight] = start(i / kHeight, first + i % kHeight);
    const float* column = w.values.data() + first;
    int k = 0;
    do {
      TPPNRI_UNROLL
      for (int i = 0; i < Width * kHeight; ++i) {
        sums[i % Width][i / Width] += column[i / Width] * x[i % Width * stride + k];
      }
      column += outputs;
      ahead.step();
    } while (++k < inputs);
    TPPNRI_UNROLL
    for (int i = 0; i < Width * kHeight; ++i) finish(i / kHeight, first + i % kHeight, sums[i / kHeight][i % kHeight]);
  });
}

// The gradient of a matrix and its bias: sums of left[row] * right[column], and of left[row] alone. They are kept
// lane by lane, in the order in which tiles visit them.
class OuterSums {
 public:
  OuterSums(int rows, int columns) : rows_(rows), columns_(columns), sums_(rows * (columns + 1)) {}

  // Adds `count` items, at least one, that lie `stride` apart.
  void add(const Vec* left, const Vec* right, int count, int stride) {
    Vec* total = sums_;
    for_row_tiles(rows_, [&](int row, auto height) TPPNRI_INLINED {
      constexpr int kHeight = decltype(height)::value;
      const auto add_tile = [&](auto width, const Vec* b, auto bias) TPPNRI_INLINED {
        constexpr int kWidth = decltype(width)::value;
        Vec sums[kHeight * kWidth] = {};
        const Vec* a = left + row;
        for (int item = 0; item == 0 || item < count; ++item, a += stride, b += stride) {
          TPPNRI_UNROLL
          for (int i = 0; i < kHeight * kWidth; ++i) sums[i] += bias ? a[i] : a[i / kWidth] * b[i % kWidth];
        }
        TPPNRI_UNROLL
        for (int i = 0; i < kHeight * kWidth; ++i) *total++ += sums[i];
      };
      for_column_tiles(
          columns_, [&](int column, auto width) TPPNRI_INLINED { add_tile(width, right + column, std::false_type{}); });
      add_tile(Size<1>{}, right, std::true_type{});
    });
  }

  // Calls matrix(row, column, sum) and bias(row, sum) for every element.
  template <class Matrix, class Bias>
  void read(Matrix&& matrix, Bias&& bias) const {
    const Vec* total = sums_;
    for_row_tiles(rows_, [&](int row, int height) {
      for_column_tiles(columns_, [&](int column, int width) {
        for (int i = 0; i < height * width; ++i) matrix(row + i / width, column + i % width, sum(*total++));
      });
      for (int i = 0; i < height; ++i) bias(row + i, sum(*total++));
    });
  }

 private:
  const int rows_, columns_;
  const Vectors sums_;
};

}  // namespace
}  // namespace tppnri
