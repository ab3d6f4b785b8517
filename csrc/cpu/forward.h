// The forward pass, with whichever outputs are wanted.
#pragma once

#include "division.h"

namespace tppnri {
namespace {

template <class Variant>
void forward_sequence(Variant& variant, int64_t sequence, const Outputs& out, Vec* hidden, Vec* per_type) {
  const Problem& problem = variant.problem;
  const int types = variant.types, first = variant.first_type(), stop = variant.stop_type();
  double* totals = out.total_compensator ? out.total_compensator + sequence * types : nullptr;
  if (totals) std::fill(totals + first, totals + stop, 0.0);
  Time time = variant.begin(sequence, hidden);
  for (int64_t step = problem.offsets[sequence]; step < problem.offsets[sequence + 1]; ++step) {
    const auto [log_intensity, integral] = read_terms(variant, step, hidden, time.elapsed, per_type);
    if (out.integral) out.integral[step] = integral;
    if (out.log_intensity && variant.reports(step)) out.log_intensity[step] = log_intensity;
    if (totals) {
      for (int type = first; type < stop; ++type) totals[type] += floats(per_type)[type];
      if (variant.reports(step)) out.compensator[step] = variant.scored(step) < 0 ? 0.0 : totals[variant.scored(step)];
    }
    if (out.type_integral) {
      std::copy(floats(per_type) + first, floats(per_type) + stop, out.type_integral + step * types + first);
      variant.log_intensities(hidden, time.elapsed + problem.dt[step], per_type);
      for (int type = first; type < stop; ++type) {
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
  Division division(problem, threads, steps * Variant::step_cost(problem), outputs.integral);
  run_parts(division.parts, [&](int part) {
    Variant variant(problem);
    variant.take(division.targets(part));
    Outputs own = outputs;
    own.integral = division.integral(part);
    const Vectors hidden(variant.state_size), per_type(variant.vectors);
    for (const int64_t sequence : division.sequences(part)) forward_sequence(variant, sequence, own, hidden, per_type);
  });
  division.add_up_integrals();
}

}  // namespace
}  // namespace tppnri
