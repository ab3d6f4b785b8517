// The last kernel of a call: adds up the blocks' copies of each sum, in order.
#pragma once

#include "task.h"

namespace tppnri::cuda {

struct Total {
  float* output;
  int64_t size;
  const float* copies;  // [count, size, spacing], or null if the walk wrote the output itself
  int count, spacing;
  int first_block = 0, blocks = 0;
};

struct Totals {
  const bool* invalid;
  int count, blocks;
  Total outputs[kPaperInputs];
};

static __global__ void add_up(const __grid_constant__ Totals totals) {
  int which = totals.count - 1;
  while (totals.outputs[which].first_block > int(blockIdx.x)) --which;
  const Total& total = totals.outputs[which];
  const bool invalid = *totals.invalid;
  if (!invalid && !total.copies) return;
  const int64_t first = int64_t{blockIdx.x - total.first_block} * blockDim.x + threadIdx.x;
  const int64_t stride = int64_t{total.blocks} * blockDim.x;
  const int count = invalid ? 0 : total.count;
  for (int64_t index = first; index < total.size; index += stride) {
    double value = invalid ? NAN : 0.0;
#pragma unroll 8
    for (int copy = 0; copy < count; ++copy) value += total.copies[(copy * total.size + index) * total.spacing];
    total.output[index] = float(value);
  }
}

}  // namespace tppnri::cuda
