// The CPU kernels, once per instruction set. To add one: write it against vector.h, give it a field here, and list
// it in instantiate.h and module.cpp.
#pragma once

// Every standard header that kernels use comes in here, before an instruction set is switched on. The library's
// inline functions are merged by the linker, so they must stay portable.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <deque>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>
#ifdef __x86_64__
// GCC 12 warns about the deliberately undefined registers in its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include "../problem.h"
#include "runtime.h"
#include "sparse/task.h"
#include "traces_task.h"

namespace tppnri {

struct Drawn {
  std::vector<double> times;
  std::vector<int32_t> types;
};

struct Kernels {
  void (*forward)(const Problem&, const Outputs&, int threads);
  void (*backward)(const Problem&, const Backward&, int threads);
  void (*leave_out)(const Problem&, const LeaveOut&, int threads);
  void (*sample)(const Problem&, const Sampling&, Drawn* per_sequence, int threads);
  void (*sparse_score)(const SparseProblem&, const Scores&, int threads);
  void (*sparse_read)(const SparseProblem&, const Readings&, int threads);
  void (*sparse_sample)(const SparseProblem&, const Sampling&, Drawn* per_sequence, int threads);
  void (*respond)(const Traces&, const float* coefficients, float* response, int threads);
  void (*collect)(const Traces&, const float* weight, double* sums, int threads);
  void (*moments)(const Traces&, const Moments&, int threads);
  void (*shares)(const Traces&, const Shares&, int threads);
  void (*screen)(const Traces&, const Screen&, int threads);
  double (*multiply_adds)(int64_t rounds);
};

extern const Kernels avx512_kernels, avx2_kernels, portable_kernels;

}  // namespace tppnri
