// The forward pass, with whichever outputs are wanted.
#pragma once

#include "targets.h"

namespace tppnri {
namespace {

template <class Variant>
void forward_sequence(Variant& variant, int64_t sequence, const Outputs& out, Vec* hidden, Vec* per_type) {
  const Problem& problem = variant.problem;
  const int types = variant.types;
  double* totals = out.total_compensator ? out.total_compensator + sequence * types : nullptr;
  if (totals) std::fill_n(totals, types, 0.0);
  Time time = variant.begin(sequence, hidden);
  for (int64_t step = problem.offsets[sequence]; step < problem.offsets[sequence + 1]; ++step) {
    const auto [log_intensity, integral] = read_terms(variant, step, hidden, time.elapsed, per_type);
    if (out.log_intensity) out.log_intensity[step] = log_intensity, out.integral[step] = integral;
    if (totals) {
      for (int type = 0; type < types; ++type) totals[type] += floats(per_type)[type];
      out.compensator[step] = variant.scored(step) < 0 ? 0.0 : totals[variant.scored(step)];
    }
    if (out.type_integral) {
      std::memcpy(out.type_integral + step * types, per_type, types * sizeof(float));
      variant.log_intensities(hidden, time.elapsed + problem.dt[step], per_type);
      for (int type = 0; type < types; ++type) {
        out.type_log_intensity[step * types + type] = problem.mask[type] ? -INFINITY : floats(per_type)[type];
      }
    }
    advance(variant, step, hidden, time);
    if (out.step_hidden) variant.template write_state<store>(hidden, out.step_hidden + step * types * variant.size);
  }
  variant.finish(hidden, time, out.state);
}

template <class Variant>
void run_forward(const Problem& problem, const Outputs& outputs, int threads) {
  const int64_t steps = problem.offsets[problem.sequences];
  const int parts = useful_threads(threads, problem.sequences, steps * Variant::step_cost(problem));
  const auto split = balance(problem.offsets, problem.sequences, parts);
  run_parts(parts, [&](int part) {
    Variant variant(problem);
    const Vectors hidden(variant.state_size), per_type(variant.vectors);
    for (const int64_t sequence : split[part]) forward_sequence(variant, sequence, outputs, hidden, per_type);
  });
}

}  // namespace
}  // namespace tppnri
