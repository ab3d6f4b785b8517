// Divides a forward or a backward pass among threads: by sequences or, where those are too few, by targets.
#pragma once

#include "targets.h"

namespace tppnri {
namespace {

class Division {
 public:
  // `integral` is the output with one value per step, or null.
  Division(const Problem& problem, int threads, double operations, float* integral) : integral_(integral) {
    const int by_sequence = useful_threads(threads, problem.sequences, operations);
    const int by_target = problem.paper ? 1 : useful_threads(threads, vectors_for(problem.types), operations);
    by_target_ = by_target > by_sequence;
    parts = std::max(by_target, by_sequence);
    sequences_ = balance(problem.offsets, problem.sequences, by_target_ ? 1 : parts);
    if (by_target_ && integral) integrals_.resize(parts - 1, std::vector<float>(problem.offsets[problem.sequences]));
  }

  const std::vector<int64_t>& sequences(int part) const { return sequences_[by_target_ ? 0 : part]; }
  TargetShare targets(int part) const { return by_target_ ? TargetShare{part, parts} : TargetShare{}; }

  // Where a part writes each step's integral over its targets.
  float* integral(int part) { return part && !integrals_.empty() ? integrals_[part - 1].data() : integral_; }

  void add_up_integrals() const {
    for (const auto& values : integrals_) {
      for (size_t step = 0; step < values.size(); ++step) integral_[step] += values[step];
    }
  }

  int parts;

 private:
  float* const integral_;
  bool by_target_;
  std::vector<std::vector<int64_t>> sequences_;
  std::vector<std::vector<float>> integrals_;
};

}  // namespace
}  // namespace tppnri
