#include "runtime.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <numeric>
#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tppnri {
namespace {

// OpenMP's threads do not survive a fork, and a child that waited for them would hang.
bool forked = false;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

struct FlushDenormals {
#ifdef __x86_64__
  const unsigned saved = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#endif
};

}  // namespace

void run_parts(int parts, const std::function<void(int)>& work) {
  std::vector<std::exception_ptr> errors(parts);
  const auto run = [&](int part) {
    [[maybe_unused]] const FlushDenormals guard;
    try {
      work(part);
    } catch (...) {
      errors[part] = std::current_exception();
    }
  };
  if (parts == 1 || forked) {
    for (int part = 0; part < parts; ++part) run(part);
  } else {
#pragma omp parallel for num_threads(parts) schedule(static, 1)
    for (int part = 0; part < parts; ++part) run(part);
  }
  for (const auto& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

int useful_threads(int threads, int64_t items, double operations) {
  constexpr double kOperationsPerThread = 5e5;
  return int(std::max(1.0, std::min({double(threads), double(items), operations / kOperationsPerThread})));
}

std::vector<std::vector<int64_t>> balance(const int64_t* offsets, int64_t sequences, int parts) {
  const auto length = [&](int64_t sequence) { return offsets[sequence + 1] - offsets[sequence]; };
  std::vector<int64_t> order(sequences), load(parts);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return length(a) > length(b); });
  std::vector<std::vector<int64_t>> split(parts);
  for (const int64_t sequence : order) {
    const auto lightest = std::min_element(load.begin(), load.end()) - load.begin();
    split[lightest].push_back(sequence);
    load[lightest] += length(sequence) + 1;
  }
  return split;
}

Memory::Memory(size_t bytes) {
  constexpr size_t kAlignment = 64, kHugePage = size_t{2} << 20;
  const size_t alignment = bytes < 4 * kHugePage ? kAlignment : kHugePage;
  size_t space = bytes + alignment;
  block_ = aligned_ = std::calloc(space, 1);
  if (!block_) throw std::bad_alloc();
  std::align(alignment, bytes, aligned_, space);
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(aligned_, bytes, MADV_HUGEPAGE);
#endif
}

Memory::~Memory() { std::free(block_); }

void* thread_tape() {
  thread_local const Memory tape(kTapeBytes);
  return tape.data();
}

}  // namespace tppnri
