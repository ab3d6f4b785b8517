// One part's share of the gradients. Parts are added up afterwards, in their own order.
#pragma once

#include "targets.h"

namespace tppnri {
namespace {

class GradientSums {
 public:
  // Parts add straight into the zeroed outputs where each sequence has its own, and the first also into large ones.
  GradientSums(const Targets& targets, const Backward& task, bool first_part) : targets_(targets), task_(task) {
    for (int which = 0; which < kPaperInputs; ++which) {
      const Array& output = task.gradient[which];
      if (!output.data || output.stride) continue;
      if (output.size <= kLargestCarried) carried_[which].resize(output.size);
      if (output.size <= kLargestCarried || !first_part) own_[which].reset(new Memory(output.size * sizeof(float)));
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

  // Moves the sums so far into double precision. A float that takes up 70,000 terms loses its third digit.
  void carry() {
    for (int which = 0; which < kPaperInputs; ++which) {
      if (carried_[which].empty()) continue;
      add_floats(of(which), carried_[which].size(), carried_[which].data());
      std::fill_n(of(which), carried_[which].size(), 0.0f);
    }
  }

  void add_to_outputs() const {
    for (int which = 0; which < kPaperInputs; ++which) {
      const Array& output = task_.gradient[which];
      if (own_[which]) add_floats(of(which), output.size, output.data);
      add_floats(carried_[which].data(), carried_[which].size(), output.data);
    }
  }

 private:
  // Larger gradients have a row per source, and each row gets few of the terms.
  static constexpr int64_t kLargestCarried = 1 << 16;

  template <class From, class To>
  static void add_floats(const From* from, int64_t count, To* to) {
    for (int64_t i = 0; i < count; ++i) to[i] += from[i];
  }

  const Targets& targets_;
  const Backward& task_;
  std::unique_ptr<Memory> own_[kPaperInputs];
  std::vector<double> carried_[kPaperInputs];
};

}  // namespace
}  // namespace tppnri
