// tppnri._cpu. It links no libtorch: tppnri/ops/cpu.py checks the tensors and passes their addresses.
#include <pybind11/numpy.h>

#include <string>

#include "../binding.h"
#include "kernels.h"

namespace py = pybind11;

namespace tppnri {
namespace {

// What this processor and its operating system can run, fastest first.
std::vector<std::pair<std::string, const Kernels*>> runnable() {
  std::vector<std::pair<std::string, const Kernels*>> found;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      found.emplace_back("avx512", &avx512_kernels);
    }
    found.emplace_back("avx2", &avx2_kernels);
  }
#endif
  found.emplace_back("portable", &portable_kernels);
  return found;
}

const Kernels& kernels(const std::string& instruction_set) {
  for (const auto& [name, table] : runnable()) {
    if (name == instruction_set) return *table;
  }
  throw std::invalid_argument("this processor cannot run " + instruction_set);
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& entry : runnable()) names.push_back(entry.first);
  return names;
}

void forward(const std::string& instruction_set, int threads, const ProblemArgument& problem,
             const std::array<uintptr_t, 10>& outputs) {
  kernels(instruction_set).forward(make_problem(problem), make_outputs({outputs}), threads);
}

void backward(const std::string& instruction_set, int threads, const ProblemArgument& problem,
              const std::array<uintptr_t, 5>& arrays, const ArrayArguments& gradients) {
  kernels(instruction_set).backward(make_problem(problem), make_backward({arrays}, gradients), threads);
}

void leave_out(const std::string& instruction_set, int threads, const ProblemArgument& problem, int64_t count,
               int64_t horizon, double max_lag, const std::array<uintptr_t, 5>& arrays) {
  const Addresses<5> a{arrays};
  const LeaveOut task{count, horizon, max_lag, a[0], a[1], a[2], a[3], a[4]};
  kernels(instruction_set).leave_out(make_problem(problem), task, threads);
}

using TracesArgument = std::tuple<int, int64_t, std::array<uintptr_t, 11>>;

Traces make_traces(const TracesArgument& argument) {
  const auto& [types, probes, arrays] = argument;
  const Addresses<11> a{arrays};
  return {types, probes, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]};
}

void respond(const std::string& instruction_set, int threads, const TracesArgument& traces,
             const std::array<uintptr_t, 2>& arrays) {
  kernels(instruction_set).respond(make_traces(traces), Address{arrays[0]}, Address{arrays[1]}, threads);
}

void collect(const std::string& instruction_set, int threads, const TracesArgument& traces,
             const std::array<uintptr_t, 2>& arrays) {
  kernels(instruction_set).collect(make_traces(traces), Address{arrays[0]}, Address{arrays[1]}, threads);
}

void moments(const std::string& instruction_set, int threads, const TracesArgument& traces, bool by_timescale,
             double shrinkage, int64_t features, const std::array<uintptr_t, 11>& arrays) {
  const Addresses<11> a{arrays};
  const Moments task{by_timescale, shrinkage, features, a[0], a[1], a[2], a[3],
                     a[4],         a[5],      a[6],     a[7], a[8], a[9], a[10]};
  kernels(instruction_set).moments(make_traces(traces), task, threads);
}

void shares(const std::string& instruction_set, int threads, const TracesArgument& traces, int64_t sequences,
            const std::array<uintptr_t, 7>& arrays) {
  const Addresses<7> a{arrays};
  kernels(instruction_set).shares(make_traces(traces), {sequences, a[0], a[1], a[2], a[3], a[4], a[5], a[6]}, threads);
}

void screen(const std::string& instruction_set, int threads, const TracesArgument& traces, int count,
            const std::array<uintptr_t, 6>& arrays) {
  const Addresses<6> a{arrays};
  kernels(instruction_set).screen(make_traces(traces), {count, a[0], a[1], a[2], a[3], a[4], a[5]}, threads);
}

double multiply_adds(const std::string& instruction_set, int64_t rounds) {
  return kernels(instruction_set).multiply_adds(rounds);
}

// Returns times, types and offsets.
template <class Task>
py::tuple draw(void (*kernel)(const Task&, const Sampling&, Drawn*, int), const Task& problem, const Sampling& task,
               int threads) {
  std::vector<Drawn> drawn(problem.sequences);
  {
    const py::gil_scoped_release release;
    kernel(problem, task, drawn.data(), threads);
  }
  py::array_t<int64_t> offsets(drawn.size() + 1);
  int64_t* offset = offsets.mutable_data();
  offset[0] = 0;
  for (size_t s = 0; s < drawn.size(); ++s) offset[s + 1] = offset[s] + drawn[s].times.size();
  py::array_t<double> times(offset[drawn.size()]);
  py::array_t<int32_t> types(offset[drawn.size()]);
  for (size_t s = 0; s < drawn.size(); ++s) {
    std::copy(drawn[s].times.begin(), drawn[s].times.end(), times.mutable_data() + offset[s]);
    std::copy(drawn[s].types.begin(), drawn[s].types.end(), types.mutable_data() + offset[s]);
  }
  return py::make_tuple(times, types, offsets);
}

py::tuple sample(const std::string& instruction_set, int threads, const ProblemArgument& problem, int64_t max_events,
                 uint64_t seed, double tick, const std::array<uintptr_t, 4>& arrays) {
  const Addresses<4> a{arrays};
  const Sampling task{a[0], max_events, seed, tick, {a[1], a[2], a[3]}};
  return draw(kernels(instruction_set).sample, make_problem(problem), task, threads);
}

using SparseArgument = std::pair<ProblemArgument, std::array<uintptr_t, 10>>;

SparseProblem make_sparse(const SparseArgument& argument) {
  const Addresses<10> a{argument.second};
  return {make_problem(argument.first), a[0], {a[1], a[2], a[3]}, {{a[4], a[5], a[6]}, {a[7], a[8], a[9]}}};
}

void sparse_score(const std::string& instruction_set, int threads, const SparseArgument& problem,
                  const std::array<uintptr_t, 3>& arrays) {
  const Addresses<3> a{arrays};
  kernels(instruction_set).sparse_score(make_sparse(problem), {a[0], a[1], a[2]}, threads);
}

void sparse_read(const std::string& instruction_set, int threads, const SparseArgument& problem,
                 const std::array<uintptr_t, 5>& arrays) {
  const Addresses<5> a{arrays};
  kernels(instruction_set).sparse_read(make_sparse(problem), {a[0], a[1], {a[2], a[3], a[4]}}, threads);
}

py::tuple sparse_sample(const std::string& instruction_set, int threads, const SparseArgument& problem,
                        int64_t max_events, uint64_t seed, double tick, uintptr_t duration) {
  const Sampling task{Address{duration}, max_events, seed, tick, {}};
  return draw(kernels(instruction_set).sparse_sample, make_sparse(problem), task, threads);
}

}  // namespace
}  // namespace tppnri

PYBIND11_MODULE(_cpu, module) {
  const py::call_guard<py::gil_scoped_release> without_gil;
  module.def("instruction_sets", &tppnri::instruction_sets);
  module.def("forward", &tppnri::forward, without_gil);
  module.def("backward", &tppnri::backward, without_gil);
  module.def("leave_out", &tppnri::leave_out, without_gil);
  module.def("sample", &tppnri::sample);
  module.def("sparse_score", &tppnri::sparse_score, without_gil);
  module.def("sparse_read", &tppnri::sparse_read, without_gil);
  module.def("sparse_sample", &tppnri::sparse_sample);
  module.def("respond", &tppnri::respond, without_gil);
  module.def("collect", &tppnri::collect, without_gil);
  module.def("moments", &tppnri::moments, without_gil);
  module.def("shares", &tppnri::shares, without_gil);
  module.def("screen", &tppnri::screen, without_gil);
  module.def("multiply_adds", &tppnri::multiply_adds, without_gil);
}
