// What the kernels of one call are told. Shapes use the letters of problem.h.
#pragma once

#include "../problem.h"
#include "quad.h"

namespace tppnri::cuda {

// A thread holds one channel of four targets, and a block holds all channels of a *tile* of targets. A *part* is
// the tiles that must walk a sequence together: all of them in the paper variant, whose targets hear from the
// source's state, and a single one in the default variant. Block `group * slices + slice` walks every `slices`-th
// part of every `groups`-th sequence. No two blocks write to one address, which fixes the order of every sum.
struct Layout {
  int quads;    // of targets in a tile
  int threads;  // quads * H
  int pitch;    // between two quads' channels in shared memory; odd, to spread them over its banks
  int tiles;    // in a part
  int parts, slices, groups;
};

struct alignas(16) Step {
  float start, dt, end;  // start and end count from the last applied event
  float clock;           // at the end
  int scored, applied;   // negative for none; an input type is never scored
  bool integrates;
};

// F(end) - F(start) of the default variant's base term: whole panels from `first` to before `last`, then `cuts`
// cut-off ones, of which the second has negative weights.
struct Panels {
  int first, last, cuts;
  Panel cut[2];
};

constexpr int kWholePanels = 64;  // they reach past the square of the largest float

// Sums of the gradient of an input. Each sequence or each group of sequences has its own copy.
template <class T>
struct Copies {
  T* data;  // null where not wanted
  int64_t per_sequence, per_group;
};

struct Task {
  Problem problem;
  Layout layout;
  int64_t step_count;

  // Written by prepare.h.
  bool* invalid;
  double *elapsed, *clock;  // [N], before the step
  Step* steps;              // [N]
  Panels* panels;           // [N]
  Panel* whole_panels;      // [kWholePanels]
  Quad* tables;             // [kTables, H, H]

  Quad* later_tiles;  // [blocks, 1 or 2 states, tiles - 1, threads]: what does not fit in registers

  // Forward.
  float* log_intensity;  // [N]
  float* integrals;      // [slices, N]
  FinalState state;

  // Backward.
  const float *d_log_intensity, *d_integral, *d_final_hidden;
  float* d_hidden;
  int64_t piece, slot_size;
  Quad* tape;         // [blocks, piece, slot_size]
  Quad* checkpoints;  // [N / piece + 1, slices, tiles, threads]
  Copies<float> d_message_weight, d_update_gate, d_response;
  Copies<Sum> sums[kPaperInputs];  // of all other inputs; that of the rate has a copy per block
};

// The paper variant's [H, H] matrices come four to a Quad, with the output running fastest. Each table is followed
// by its transpose.
enum Table {
  kFromState = 0,    // reset, keep, recurrent, content
  kFromMessage = 2,  // reset, keep, candidate, nothing
  kFromSelf = 4,     // reset, keep, recurrent, the source's part of the message
  kTables = 6
};

}  // namespace tppnri::cuda
