// The boundary between Python and the kernels. The caller owns every array, keeps it contiguous and has checked its
// shape and contents. D is the number of types, H the hidden size, S the number of sequences and N that of steps.
// Outputs may hold anything on entry.
#pragma once

#include <cstdint>

namespace tppnri {

constexpr int kMaxHiddenSize = 64;

// The differentiable inputs: four that both variants have, then the fields of PaperWeights or DefaultWeights.
enum Input { kHidden, kMessageWeight, kUpdateGate, kLogBase, kRate };  // [D, H], [D, D], [D, D], [D], [H]
enum PaperInput {
  kSelfInput = kRate + 1,  // [3H]
  kSelfHidden,             // [3H, H]
  kSelfInputBias,          // [3H]
  kSelfHiddenBias,         // [3H]
  kMessageSource,          // [H, H]
  kMessageTarget,          // [H, H]
  kMessageBias,            // [H]
  kAffectInput,            // [3H, H]
  kAffectHidden,           // [3H, H]
  kAffectInputBias,        // [3H]
  kAffectHiddenBias,       // [3H]
  kReadout,                // [H]
  kSlope,                  // [D]
  kPaperInputs
};
enum DefaultInput { kResponse = kRate + 1, kCommon, kDefaultInputs };  // [D, D, H], [D, H]

// An input or its gradient. Sequence s has `size` floats at `data + s * stride`; a stride of 0 means shared.
struct Array {
  float* data;
  int64_t size, stride;
};

struct Problem {
  bool paper;
  int types, hidden_size;
  int64_t sequences;
  const double* dt;        // [N]
  const bool* observed;    // [N]
  const int32_t* scored;   // [N], negative for none
  const int32_t* applied;  // [N], negative for none
  const int64_t* offsets;  // [S + 1]
  const bool* mask;        // [D]
  const double* elapsed;   // [S]
  const double* clock;     // [S]
  Array input[kPaperInputs];
};

struct FinalState {
  float* hidden;    // [S, D, H]; null if no final state is wanted
  double* elapsed;  // [S]
  double* clock;    // [S]
};

// What a forward pass writes. Each pair is null unless wanted.
struct Outputs {
  float *log_intensity, *integral;            // [N]
  float *type_log_intensity, *type_integral;  // [N, D]
  double *compensator, *total_compensator;    // [N], [S, D]
  float* step_hidden;                         // [N, D, H]
  FinalState state;
};

struct Backward {
  const float *d_log_intensity, *d_integral;  // [N]
  const float* d_final_hidden;                // [S, D, H], or null for zero
  float *log_intensity, *integral;            // [N]: the forward pass's values, which come for free
  Array gradient[kPaperInputs];               // with null data where not wanted
};

struct LeaveOut {
  int64_t count, horizon;
  double max_lag;
  const int64_t* events;         // [count]
  float* log_intensity;          // [count, horizon]
  float *integral, *size, *lag;  // [count, D]
};

// Sampling uses no steps: those arrays of the problem are empty.
struct Sampling {
  const double* duration;  // [S]
  int64_t max_events;
  uint64_t seed;
  double tick;  // events are applied at the end of theirs; 0 for at once
  FinalState state;
};

}  // namespace tppnri
