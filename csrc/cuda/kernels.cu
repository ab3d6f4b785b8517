// The host's side of a call: it plans, allocates, and enqueues five kernels on the caller's stream.
#include "kernels.h"

#include <stdexcept>
#include <vector>

#include "default_gradient.h"
#include "paper_gradient.h"
#include "plan.h"
#include "prepare.h"
#include "totals.h"

namespace tppnri::cuda {
namespace {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA error in tppnri's kernels: ") + cudaGetErrorString(status));
}

class Call {
 public:
  Call(const Launch& launch, const Problem& problem) : launch_(launch), stream_(cudaStream_t(launch.stream)) {
    // This module has its own copy of the CUDA runtime. The caller restores the device.
    check(cudaSetDevice(launch.device));
    check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, launch.device));
    const int64_t steps = launch.steps, size = problem.hidden_size;
    task_.problem = problem, task_.step_count = steps;
    totals_.invalid = task_.invalid = allocate<bool>(1);
    task_.elapsed = allocate<double>(steps), task_.clock = allocate<double>(steps);
    task_.steps = allocate<Step>(steps);
    if (problem.paper) {
      task_.tables = allocate<Quad>(kTables * size * size);
    } else {
      task_.panels = allocate<Panels>(steps), task_.whole_panels = allocate<Panel>(kWholePanels);
    }
  }

  template <class Variant>
  void forward(const Outputs& out) {
    const Problem& p = task_.problem;
    const int64_t steps = launch_.steps;
    plan<Variant>(steps * sizeof(float), 0, 1);
    const int slices = task_.layout.slices;
    task_.log_intensity = out.log_intensity, task_.state = out.state;
    task_.integrals = slices > 1 ? allocate<float>(slices * steps) : out.integral;
    add_total({out.integral, steps, slices > 1 ? task_.integrals : nullptr, slices, 1});
    add_total({out.log_intensity, steps, nullptr, 0, 0});
    add_total({out.state.hidden, p.sequences * p.types * p.hidden_size, nullptr, 0, 0});
    run<Variant>(walk_forward<Variant>);
  }

  template <class Gradient>
  void backward(const Backward& given) {
    const Problem& p = task_.problem;
    const Array* gradient = given.gradient;
    int64_t group_bytes = 0;
    for (int which = kMessageWeight; which < inputs(); ++which) {
      const int64_t bytes = !pairs(which) ? sizeof(Sum) : gradient[which].data ? sizeof(float) : 0;
      if (!gradient[which].stride) group_bytes += bytes * p.input[which].size;
    }
    plan<Gradient>(0, group_bytes, 2);

    const Layout& layout = task_.layout;
    const int64_t state_size = int64_t{layout.tiles} * layout.threads;
    task_.slot_size = Gradient::kRecorded * state_size + Gradient::kSelfRecorded * p.hidden_size;
    task_.piece = piece_length(task_, launch_.budget);
    task_.tape = allocate<Quad>(blocks() * task_.piece * task_.slot_size);
    task_.checkpoints = allocate<Quad>((launch_.steps / task_.piece + 1) * layout.slices * state_size);

    task_.d_log_intensity = given.d_log_intensity, task_.d_integral = given.d_integral;
    task_.d_final_hidden = given.d_final_hidden, task_.d_hidden = gradient[kHidden].data;
    add_total({task_.d_hidden, p.sequences * p.types * p.hidden_size, nullptr, 0, 0});
    task_.d_message_weight = pair_sums(gradient[kMessageWeight]);
    task_.d_update_gate = pair_sums(gradient[kUpdateGate]);
    if (!p.paper) task_.d_response = pair_sums(gradient[kResponse]);
    compensated_sums(gradient);
    run<Gradient>(walk_backward<Gradient>);
  }

 private:
  static constexpr int kSmallBlock = 128;

  template <class T>
  T* allocate(int64_t count) const {
    return count ? static_cast<T*>(launch_.allocate(count * sizeof(T))) : nullptr;
  }

  int inputs() const { return task_.problem.paper ? int(kPaperInputs) : int(kDefaultInputs); }
  int64_t blocks() const { return int64_t{task_.layout.groups} * task_.layout.slices; }

  // Whether an input has entries for pairs of types. Its gradient is large, and each entry gathers few terms.
  bool pairs(int which) const {
    return which == kMessageWeight || which == kUpdateGate || (!task_.problem.paper && which == kResponse);
  }

  template <class Variant>
  void plan(int64_t slice_bytes, int64_t group_bytes, int states) {
    task_.layout = make_layout<Variant>(task_.problem, multiprocessors_, launch_.budget, slice_bytes, group_bytes);
    task_.later_tiles = allocate<Quad>(blocks() * states * (task_.layout.tiles - 1) * task_.layout.threads);
  }

  void add_total(Total total) {
    if (!total.output || !total.size) return;
    total.first_block = totals_.blocks;
    totals_.blocks += total.blocks = total.copies ? blocks_for(total.size) : 1;
    totals_.outputs[totals_.count++] = total;
  }

  // Where only one block adds to each entry, the output itself holds the sum.
  Copies<float> pair_sums(const Array& gradient) {
    if (!gradient.data) return {};
    const int groups = task_.layout.groups;
    if (gradient.stride || groups == 1) {
      const int64_t size = gradient.size * (gradient.stride ? task_.problem.sequences : 1);
      to_clear_.emplace_back(gradient.data, size * sizeof(float));
      add_total({gradient.data, size, nullptr, 0, 0});
      return {gradient.data, gradient.stride, 0};
    }
    float* copies = allocate<float>(groups * gradient.size);
    to_clear_.emplace_back(copies, groups * gradient.size * sizeof(float));
    add_total({gradient.data, gradient.size, copies, groups, 1});
    return {copies, 0, gradient.size};
  }

  // These are small, so all are summed whether wanted or not.
  void compensated_sums(const Array* gradient) {
    const Problem& p = task_.problem;
    const auto copies_of = [&](int which) -> int64_t {
      return pairs(which) ? 0 : which == kRate ? blocks() : gradient[which].stride ? p.sequences : task_.layout.groups;
    };
    int64_t count = 0;
    for (int which = kLogBase; which < inputs(); ++which) count += copies_of(which) * p.input[which].size;
    Sum* next = allocate<Sum>(count);
    to_clear_.emplace_back(next, count * sizeof(Sum));
    for (int which = kLogBase; which < inputs(); ++which) {
      const int64_t size = p.input[which].size, copies = copies_of(which);
      if (!copies) continue;
      const float* values = reinterpret_cast<const float*>(next);
      if (gradient[which].stride) {
        task_.sums[which] = {next, size, 0};
        add_total({gradient[which].data, copies * size, values, 1, 2});
      } else {
        task_.sums[which] = {next, 0, size};
        add_total({gradient[which].data, size, values, int(copies), 2});
      }
      next += copies * size;
    }
  }

  template <class Argument>
  void enqueue(void (*kernel)(Argument), const Argument& argument, int64_t blocks, int threads, int bytes = 0) const {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(unsigned(blocks)), config.blockDim = dim3(threads);
    config.dynamicSmemBytes = bytes, config.stream = stream_;
    check(cudaLaunchKernelEx(&config, kernel, argument));
  }

  // For kernels that loop over their items.
  int64_t blocks_for(int64_t items) const {
    return std::clamp<int64_t>(divide_up(items, kSmallBlock), 1, 8 * multiprocessors_);
  }

  template <class Variant>
  void run(void (*walk)(Task)) const {
    constexpr int kMostBytes = shared_bytes<Variant>(Variant::kMaxCells);
    static_assert(kMostBytes <= kMaxSharedBytes);
    // Always the same value, since other threads may be about to launch.
    check(cudaFuncSetAttribute(walk, cudaFuncAttributeMaxDynamicSharedMemorySize, kMostBytes));
    for (const auto& [address, bytes] : to_clear_) {
      if (bytes) check(cudaMemsetAsync(address, 0, bytes, stream_));
    }

    const Problem& p = task_.problem;
    const Layout& layout = task_.layout;
    const int64_t square = p.hidden_size * p.hidden_size;
    enqueue(check_steps, task_, 1, kWarp * std::clamp<int64_t>(launch_.steps / (4 * kWarp), 1, 16));
    enqueue(run_clocks, task_, blocks_for(p.sequences), kSmallBlock);
    enqueue(describe_steps, task_, blocks_for(std::max(launch_.steps, p.paper ? square : 0)), kSmallBlock);
    enqueue(walk, task_, blocks(), layout.threads, shared_bytes<Variant>(layout.quads * layout.pitch));
    if (totals_.blocks) enqueue(add_up, totals_, totals_.blocks, kSmallBlock);
  }

  const Launch& launch_;
  const cudaStream_t stream_;
  int multiprocessors_ = 0;
  Task task_{};
  Totals totals_{};
  std::vector<std::pair<void*, size_t>> to_clear_;
};

}  // namespace

void forward(const Launch& launch, const Problem& problem, const Outputs& outputs) {
  Call call(launch, problem);
  problem.paper ? call.forward<Paper>(outputs) : call.forward<Default>(outputs);
}

void backward(const Launch& launch, const Problem& problem, const Backward& backward) {
  Call call(launch, problem);
  problem.paper ? call.backward<PaperGradient>(backward) : call.backward<DefaultGradient>(backward);
}

// Asks nothing that would create a context on the device.
std::string why_unusable(int device) {
  int major = 0, minor = 0;
  cudaError_t status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  if (status == cudaSuccess) status = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  if (status != cudaSuccess) {
    return "it needs an NVIDIA driver for CUDA " + std::to_string(CUDART_VERSION / 1000) + " or newer (" +
           cudaGetErrorString(status) + ")";
  }
  // The oldest target's PTX serves every newer card.
  const int oldest = std::min({__CUDA_ARCH_LIST__}) / 10, capability = 10 * major + minor;
  if (capability >= oldest) return "";
  return "it was built for sm_" + std::to_string(oldest) + " and newer, and this card is sm_" +
         std::to_string(capability);
}

}  // namespace tppnri::cuda
