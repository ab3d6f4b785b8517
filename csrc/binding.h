// Turns what Python passes (sizes and addresses, see tppnri/ops/pointers.py) into the structs of problem.h.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "problem.h"

namespace tppnri {

// Converts to whatever pointer it initialises.
struct Address {
  uintptr_t value;
  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(value);
  }
};

template <size_t Count>
struct Addresses {
  std::array<uintptr_t, Count> values;
  Address operator[](size_t index) const { return {values[index]}; }
};

using ArrayArguments = std::vector<std::tuple<uintptr_t, int64_t, int64_t>>;
using ProblemArgument = std::tuple<int, int, int64_t, std::array<uintptr_t, 8>, ArrayArguments>;

inline void unpack(const ArrayArguments& arguments, Array* arrays) {
  if (arguments.size() != kPaperInputs && arguments.size() != kDefaultInputs) {
    throw std::invalid_argument("the number of inputs fits neither variant");
  }
  for (const auto& [address, size, stride] : arguments) *arrays++ = {Address{address}, size, stride};
}

inline Problem make_problem(const ProblemArgument& argument) {
  const auto& [types, hidden_size, sequences, addresses, inputs] = argument;
  if (hidden_size > kMaxHiddenSize) throw std::invalid_argument("the hidden size is too large");
  const Addresses<8> a{addresses};
  Problem problem{
      inputs.size() == kPaperInputs, types, hidden_size, sequences, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], {}};
  unpack(inputs, problem.input);
  return problem;
}

inline Outputs make_outputs(const Addresses<10>& a) {
  return {a[0], a[1], a[2], a[3], a[4], a[5], a[6], {a[7], a[8], a[9]}};
}

inline Backward make_backward(const Addresses<5>& a, const ArrayArguments& gradients) {
  Backward backward{a[0], a[1], a[2], a[3], a[4], {}};
  unpack(gradients, backward.gradient);
  return backward;
}

}  // namespace tppnri
