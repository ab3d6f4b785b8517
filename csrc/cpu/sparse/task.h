// The default variant without a forget gate, given as lists of pairs. tppnri/ops/fitted/sparse.py checks the arrays.
#pragma once

#include "../../problem.h"

namespace tppnri {

// Each half of the channels is padded to this many, with responses of 0.
constexpr int kHalfChannels = 16;

// Pairs in groups that share one end. As a source, D stands for events of every type.
struct Pairs {
  const int64_t* offsets;  // [D + 2]
  const int32_t* other;    // [pairs]: the other end, rising within a group
  const float* response;   // [pairs, kHalfChannels]
};

// The steps, `mask`, `elapsed`, `clock`, kHidden and kLogBase are as for the dense op. The other inputs are absent.
struct SparseProblem : Problem {
  const float* rate;  // [2, kHalfChannels]
  Pairs by_target;    // the additive half
  Pairs by_source[2];
};

// The caller zeroes all three.
struct Scores {
  float* log_intensity;  // [N]
  double* compensator;   // [N], or null: the scored type's integral so far, with the sequences laid end to end
  double* totals;        // [D]
};

struct Readings {
  float *log_intensity, *integral;  // [steps that apply nothing, D]; null if only the state is wanted
  FinalState state;
};

}  // namespace tppnri
