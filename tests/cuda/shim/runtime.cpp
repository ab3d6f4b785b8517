// Runs kernels on the host within sm_75's limits, with one fiber per GPU thread. A fiber runs until it reaches a
// barrier. This file is built without sanitizers: it tells them of its fibers, and tells ThreadSanitizer that nothing
// orders two threads but a barrier of their block or the end of a kernel.
#include <sanitizer/common_interface_defs.h>
#include <sanitizer/tsan_interface.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cuda_runtime.h"

#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber
#pragma weak __tsan_get_current_fiber
#pragma weak __tsan_create_fiber
#pragma weak __tsan_switch_to_fiber
#pragma weak __tsan_acquire
#pragma weak __tsan_release

// What tests set; `Card` in host.py has the same fields.
struct Card {
  int multiprocessors, capability, device;  // calls must name this device
  uintptr_t stream;                         // and this stream
  bool reversed;                            // run blocks and threads last to first
  bool capturing;                           // keep work for `shim_replay`, and run none
  const char* dropped_barrier;              // "file:line"
  int most_blocks;                          // written: of a kernel with shared memory
} shim_card;

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr size_t kStackBytes = 64 * 1024, kDefaultShared = 48 * 1024, kMostShared = 64 * 1024;
// ThreadSanitizer tracks only so many threads. It sees races between blocks that hold this many together.
constexpr size_t kMostFibers = 1024;

const bool with_asan = __sanitizer_start_switch_fiber, with_tsan = __tsan_create_fiber;

struct Fiber {
  void* const sanitizer = with_tsan ? __tsan_create_fiber(0) : nullptr;
  const std::unique_ptr<char[]> stack{new char[kStackBytes]};
  ucontext_t context;
  const char* file;  // of the barrier where it waits; null once it has returned
  int line;
};

struct Block {
  std::unique_ptr<char[]> shared;
  char barriers[2];  // only their addresses matter
  int phase = 0;
  bool votes = false, result = false;
};

std::deque<Fiber> fibers;
std::map<void*, size_t> allowed_shared;
std::vector<std::function<cudaError_t()>> captured;
int current_device = -1;

ucontext_t scheduler;
void* scheduler_sanitizer;
const void* scheduler_stack;
size_t scheduler_stack_bytes;
const std::function<void()>* body;
Fiber* fiber;
Block* block;
char kernel_start, kernel_end;

void arrive() {
  if (with_asan) __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_bytes);
}

void leave(const char* file, int line, void* releases) {
  fiber->file = file, fiber->line = line;
  if (with_tsan) __tsan_release(releases), __tsan_switch_to_fiber(scheduler_sanitizer, __tsan_switch_to_fiber_no_sync);
  if (with_asan) __sanitizer_start_switch_fiber(nullptr, scheduler_stack, scheduler_stack_bytes);
  swapcontext(&fiber->context, &scheduler);
}

void run_thread() {
  arrive();
  if (with_tsan) __tsan_acquire(&kernel_start);
  (*body)();
  leave(nullptr, 0, &kernel_end);
}

void resume(Fiber& next) {
  fiber = &next;
  if (with_tsan) __tsan_switch_to_fiber(next.sanitizer, __tsan_switch_to_fiber_no_sync);
  if (with_asan) __sanitizer_start_switch_fiber(nullptr, next.context.uc_stack.ss_sp, kStackBytes);
  swapcontext(&scheduler, &next.context);
  if (with_asan) __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
}

unsigned in_order(unsigned index, dim3 count) { return shim_card.reversed ? count.x - 1 - index : index; }

cudaError_t run_block(size_t first) {
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    if (first + thread == fibers.size()) fibers.emplace_back();
    ucontext_t& context = fibers[first + thread].context;
    getcontext(&context);
    context.uc_stack = {fibers[first + thread].stack.get(), 0, kStackBytes};
    makecontext(&context, run_thread, 0);
  }
  if (with_tsan) __tsan_release(&kernel_start);
  do {
    for (unsigned thread = 0; thread < blockDim.x; ++thread) {
      threadIdx.x = in_order(thread, blockDim);
      resume(fibers[first + thread]);
      if (fiber->file != fibers[first].file || fiber->line != fibers[first].line)
        return "threads diverged at a barrier";
    }
    block->result = block->votes, block->votes = false, block->phase ^= 1;
  } while (fiber->file);
  return cudaSuccess;
}

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  gridDim = config.gridDim, blockDim = config.blockDim, body = &thread;
  if (with_tsan) scheduler_sanitizer = __tsan_get_current_fiber();
  cudaError_t error = cudaSuccess;
  for (unsigned index = 0; index < gridDim.x && !error;) {
    std::deque<Block> blocks;
    for (size_t used = 0; index < gridDim.x && used + blockDim.x <= kMostFibers && !error; used += blockDim.x) {
      blockIdx.x = in_order(index++, gridDim);
      block = &blocks.emplace_back();
      block->shared.reset(new char[config.dynamicSmemBytes]);
      std::memset(block->shared.get(), 0xff, config.dynamicSmemBytes);  // NaN
      error = run_block(used);
    }
    if (with_tsan) __tsan_acquire(&kernel_end);
  }
  return error;
}

cudaError_t enqueue(cudaStream_t stream, const std::function<cudaError_t()>& work) {
  if (current_device != shim_card.device) return "the wrong device";
  if (reinterpret_cast<uintptr_t>(stream) != shim_card.stream) return "the wrong stream";
  if (!shim_card.capturing) return work();
  captured.push_back(work);
  return cudaSuccess;
}

}  // namespace

void* shared_memory() { return block->shared.get(); }

bool shim_barrier(const char* file, int line, bool vote) {
  if (shim_card.dropped_barrier && shim_card.dropped_barrier == file + (":" + std::to_string(line))) return vote;
  char* barrier = &block->barriers[block->phase];
  block->votes |= vote;
  leave(file, line, barrier);
  arrive();
  if (with_tsan) __tsan_acquire(barrier);
  return block->result;
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (device != shim_card.device) return "the wrong device";
  const int values[] = {shim_card.multiprocessors, shim_card.capability / 10, shim_card.capability % 10};
  *value = values[attribute];
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] { return std::memset(address, value, bytes), cudaSuccess; });
}

cudaError_t shim_allow_shared(void* kernel, int bytes) {
  if (size_t(bytes) > kMostShared) return "more shared memory than the card has";
  allowed_shared[kernel] = bytes;
  return cudaSuccess;
}

cudaError_t shim_launch(const cudaLaunchConfig_t& config, void* kernel, const std::function<void()>& thread) {
  // The kernels are compiled for at most 512 threads.
  if (config.gridDim.x - 1 >= INT32_MAX || config.blockDim.x - 1 >= 512) return "invalid configuration";
  if (config.dynamicSmemBytes > allowed_shared.emplace(kernel, kDefaultShared).first->second) {
    return "more shared memory than was asked for";
  }
  if (config.dynamicSmemBytes) shim_card.most_blocks = std::max<int>(shim_card.most_blocks, config.gridDim.x);
  return enqueue(config.stream, [=] { return run_grid(config, thread); });
}

extern "C" cudaError_t shim_replay() {
  for (const auto& work : captured) {
    if (const cudaError_t error = work()) return error;
  }
  return cudaSuccess;
}

extern "C" void shim_forget() { captured.clear(); }
