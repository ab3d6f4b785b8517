// Small kernels that take from the walk whatever does not depend on the state, including all that needs doubles.
#pragma once

#include "task.h"

namespace tppnri::cuda {

constexpr double kMaxDuration = 1e30;

static TPPNRI_DEVICE int64_t first_item() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
static TPPNRI_DEVICE int64_t item_stride() { return int64_t{gridDim.x} * blockDim.x; }

// One block. The rules are those of `check_contents` in tppnri/ops/arguments.py.
static __global__ void check_steps(const __grid_constant__ Task task) {
  const Problem& p = task.problem;
  bool invalid = p.offsets[0] != 0 || p.offsets[p.sequences] != task.step_count;
  for (int64_t s = first_item(); s < p.sequences; s += item_stride()) invalid |= p.offsets[s + 1] < p.offsets[s];
  for (int64_t n = first_item(); n < task.step_count; n += item_stride()) {
    const double dt = p.dt[n];
    invalid |= !(dt >= 0 && dt <= kMaxDuration) | (p.scored[n] >= p.types) | (p.applied[n] >= p.types);
  }
  invalid = __syncthreads_or(invalid);
  if (threadIdx.x == 0) *task.invalid = invalid;
}

// A thread per sequence.
static __global__ void run_clocks(const __grid_constant__ Task task) {
  const Problem& p = task.problem;
  const bool invalid = *task.invalid;
  for (int64_t s = first_item(); s < p.sequences; s += item_stride()) {
    double elapsed = invalid ? NAN : p.elapsed[s], clock = invalid ? NAN : p.clock[s];
    const int64_t begin = p.offsets[s], end = invalid ? begin : p.offsets[s + 1];
#pragma unroll 8
    for (int64_t n = begin; n < end; ++n) {
      const double dt = __ldg(p.dt + n);
      task.elapsed[n] = elapsed, task.clock[n] = clock;
      elapsed = __ldg(p.applied + n) >= 0 ? 0.0 : elapsed + dt;
      clock += dt;
    }
    if (task.state.hidden) task.state.elapsed[s] = elapsed, task.state.clock[s] = clock;
  }
}

static TPPNRI_DEVICE void write_panels(double start, double end, double fastest_rate, Panels& out) {
  const double from = log_time(start, fastest_rate), to = log_time(end, fastest_rate);
  // A rate or a time that makes no sense must give NaN, not a wild index.
  const bool valid = from >= 0 && from <= to && to < kWholePanels * kPanelWidth;
  const int first = valid ? panel_at(from) : 0, last = valid ? panel_at(to) : 0, cuts = start > 0 ? 2 : 1;
  out.first = first, out.last = last, out.cuts = cuts;
  for (int cut = 0; cut < cuts; ++cut) {
    Panel panel = make_panel(cut ? first : last, cut ? from : to, fastest_rate);
    for (float& weight : panel.weight) weight *= !valid ? NAN : cut ? -1.0f : 1.0f;
    out.cut[cut] = panel;
  }
}

static TPPNRI_DEVICE void prepare_quadrature(const Task& task) {
  const Problem& p = task.problem;
  float fastest = 0.0f;
  for (int c = p.hidden_size / 2; c < p.hidden_size; ++c) fastest = at_least(p.input[kRate].data[c], fastest);
  for (int64_t index = first_item(); index < kWholePanels; index += item_stride()) {
    task.whole_panels[index] = make_panel(int(index), INFINITY, fastest);
  }
  for (int64_t n = first_item(); n < task.step_count; n += item_stride()) {
    write_panels(task.elapsed[n], task.elapsed[n] + p.dt[n], fastest, task.panels[n]);
  }
}

static TPPNRI_DEVICE void prepare_tables(const Task& task) {
  const Array* input = task.problem.input;
  const int size = task.problem.hidden_size, square = size * size;
  for (int64_t item = first_item(); item < square; item += item_stride()) {
    const int at = int(item), row = at / size, column = at % size;
    const auto write = [&](Table table, int gates, float fourth) {
      const float* gate = input[gates].data + at;
      const Quad entry{gate[0], gate[square], gate[2 * square], fourth};
      task.tables[table * square + column * size + row] = task.tables[(table + 1) * square + at] = entry;
    };
    write(kFromState, kAffectHidden, input[kMessageTarget].data[at]);
    write(kFromMessage, kAffectInput, 0.0f);
    write(kFromSelf, kSelfHidden, input[kMessageSource].data[at]);
  }
}

// A thread per step.
static __global__ void describe_steps(const __grid_constant__ Task task) {
  const Problem& p = task.problem;
  if (*task.invalid) return;
  for (int64_t n = first_item(); n < task.step_count; n += item_stride()) {
    const double dt = p.dt[n], start = task.elapsed[n];
    const int scored = p.scored[n] >= 0 && !p.mask[p.scored[n]] ? p.scored[n] : -1;
    task.steps[n] = {float(start), float(dt),    float(start + dt),      float(task.clock[n] + dt),
                     scored,       p.applied[n], p.observed[n] && dt > 0};
    if (task.log_intensity) task.log_intensity[n] = 0.0f;
  }
  if (p.paper) {
    prepare_tables(task);
  } else {
    prepare_quadrature(task);
  }
}

}  // namespace tppnri::cuda
