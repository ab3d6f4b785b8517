// What the CUDA kernels offer. Calls only enqueue work: they never wait for the GPU and own no memory on it.
#pragma once

#include <functional>
#include <string>

#include "../problem.h"

namespace tppnri::cuda {

struct Launch {
  int device;
  void* stream;
  int64_t steps;   // N, since the offsets cannot be read from the host
  int64_t budget;  // bytes for the tape, and as many again for copies of sums; see plan.h
  // Gives memory that is aligned to 16 bytes, holds anything and is not reused before the stream is done with it.
  std::function<void*(int64_t bytes)> allocate;
};

// The contents of the steps are checked on the GPU. If they are invalid, all float outputs are NaN.

// Writes log_intensity, integral and the final state, and no other outputs.
void forward(const Launch& launch, const Problem& problem, const Outputs& outputs);

// Writes only the gradients.
void backward(const Launch& launch, const Problem& problem, const Backward& backward);

// Empty if the kernels can run on that device.
std::string why_unusable(int device);

}  // namespace tppnri::cuda
