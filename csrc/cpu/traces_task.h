// The default variant's state, split by source: a trace is one source's decayed event count on each timescale.
// tppnri/ops/traces defines the sums that are taken over traces, and checks shapes and indices.
#pragma once

#include <cstdint>

namespace tppnri {

constexpr int kTimescales = 16, kScreened = 8;

struct Traces {
  int types;  // D
  int64_t probes;
  const float* rate;         // [kTimescales]
  const double* event_time;  // [events], in the order in which they apply
  const int32_t *event_type, *event_sequence;
  const double* probe_time;  // [probes], in the same order
  const int32_t *probe_target, *probe_sequence;
  const int32_t* probe_seen;  // how many events come before the probe
  const int64_t* probes_of;   // [D]: how many probes each target has
  const int64_t* offsets;     // [D + 1]: where each target's candidates begin, of C in all
  const int32_t* candidates;  // [C]: a type, D for all events, or D + 1 for the sequence's start
};

struct Moments {
  bool by_timescale;  // whether a target has kTimescales features, rather than one per candidate
  double shrinkage;   // of a sequence's own base rate; infinite where it has none
  int64_t features;   // F, of all targets
  const int64_t *first_feature, *gram_start;  // [D]: where a target's results begin
  const float* mixing;                        // [C] by timescale, else [C, kTimescales]
  const float *slope, *scale, *anchor;        // [probes]
  const float *size, *trial;                  // [C], or null for no profile
  double *first, *gram, *profile;             // [F], a square for each target, and [4, F], all zeroed
};

struct Shares {
  int64_t sequences;             // S, or 1 if all share their base rates
  const double* base;            // [D, S]
  const float *added, *lowered;  // [probes]; `lowered` may be null
  double *credited, *totals;     // [D, S] and [3, D], zeroed
  float *inverse, *share;        // [probes], or both null
};

struct Screen {
  int count;
  const int32_t* sources;        // [count]
  const float *rate, *expected;  // [kScreened] and [kScreened, count]
  const float *weight, *jump;    // [probes] and [D]
  float* promise;                // [D, count]
};

}  // namespace tppnri
