// One part's share of the gradients. Parts are added up afterwards, in their own order.
#pragma once

#include "targets.h"

namespace tppnri {
namespace {

class GradientSums {
 public:
  // The first part adds straight into the zeroed outputs, as all parts do where each sequence has its own gradient.
  GradientSums(const Targets& targets, const Backward& task, bool first_part) : targets_(targets), task_(task) {
    for (int which = 0; which < kPaperInputs; ++which) {
      const Array& output = task.gradient[which];
      if (output.data && !output.stride && !first_part) own_[which].reset(new Memory(output.size * sizeof(float)));
    }
  }

  // Where to add to an input's gradient for the current sequence; null if nobody wants it.
  float* of(int which) const {
    if (own_[which]) return static_cast<float*>(own_[which]->data());
    const Array& output = task_.gradient[which];
    return output.data ? output.data + targets_.sequence() * output.stride : nullptr;
  }

  void add(int which, int64_t index, float x) const {
    if (float* sums = of(which)) sums[index] += x;
  }

  void add(int which, int64_t first, const float* values, int count) const {
    if (float* sums = of(which)) add_floats(values, count, sums + first);
  }

  // Vector v of a row with one entry per type.
  void add_row(int which, int row, int v, Vec x) const {
    if (float* sums = of(which)) add_to(sums + int64_t{row} * targets_.types + v * kLanes, targets_.types_from(v), x);
  }

  void add_to_outputs() const {
    for (int which = 0; which < kPaperInputs; ++which) {
      if (own_[which]) add_floats(of(which), task_.gradient[which].size, task_.gradient[which].data);
    }
  }

 private:
  static void add_floats(const float* from, int64_t count, float* to) {
    for (int64_t i = 0; i < count; ++i) to[i] += from[i];
  }

  const Targets& targets_;
  const Backward& task_;
  std::unique_ptr<Memory> own_[kPaperInputs];
};

}  // namespace
}  // namespace tppnri
