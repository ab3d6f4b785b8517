// Threads and memory, the same for every instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace tppnri {

// Calls work(0) to work(parts - 1), each on a thread of its own where possible, and rethrows what they throw.
// Denormal numbers, which decayed states pass through and many processors are slow on, count as zero inside.
void run_parts(int parts, const std::function<void(int)>& work);

// How many threads are worth waking for `items` independent items and about `operations` multiplications in all.
int useful_threads(int threads, int64_t items, double operations);

// Splits sequences into parts with nearly equal numbers of steps. The split depends on nothing but its arguments,
// which is what fixes the order of gradient sums.
std::vector<std::vector<int64_t>> balance(const int64_t* offsets, int64_t sequences, int parts);

// Owns memory that is aligned for any vector.
class Memory {
 public:
  explicit Memory(size_t bytes);  // zeroed
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();
  void* data() const { return aligned_; }

 private:
  void *block_, *aligned_;
};

// The calling thread's own kTapeBytes of uninitialised memory. It is kept between calls, since the page faults of
// fresh memory would take a tenth of a training step.
constexpr size_t kTapeBytes = size_t{24} << 20;
void* thread_tape();

}  // namespace tppnri
