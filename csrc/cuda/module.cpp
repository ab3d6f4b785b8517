// tppnri._cuda. It links no libtorch: tppnri/ops/cuda.py checks the tensors and passes their addresses.
#include "../binding.h"
#include "kernels.h"

namespace py = pybind11;

namespace tppnri {
namespace {

using LaunchArgument = std::tuple<int, uintptr_t, int64_t, int64_t, py::function>;

cuda::Launch make_launch(const LaunchArgument& argument) {
  const py::function& allocate = std::get<4>(argument);
  return {std::get<0>(argument), Address{std::get<1>(argument)}, std::get<2>(argument), std::get<3>(argument),
          [&allocate](int64_t bytes) -> void* { return Address{allocate(bytes).cast<uintptr_t>()}; }};
}

void forward(const LaunchArgument& launch, const ProblemArgument& problem, const std::array<uintptr_t, 10>& outputs) {
  cuda::forward(make_launch(launch), make_problem(problem), make_outputs({outputs}));
}

void backward(const LaunchArgument& launch, const ProblemArgument& problem, const std::array<uintptr_t, 5>& arrays,
              const ArrayArguments& gradients) {
  cuda::backward(make_launch(launch), make_problem(problem), make_backward({arrays}, gradients));
}

}  // namespace
}  // namespace tppnri

PYBIND11_MODULE(_cuda, module) {
  module.def("forward", &tppnri::forward);
  module.def("backward", &tppnri::backward);
  module.def("why_unusable", &tppnri::cuda::why_unusable);
}
