// Stands in for CUDA's header, so that a host compiler builds csrc/cuda unchanged and runtime.cpp runs it.
// It has no call that allocates, copies, waits or is atomic: code that uses one does not compile.
#pragma once

#include <cstddef>
#include <functional>

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __CUDA_ARCH_LIST__ 750, 900
#define CUDART_VERSION 12090

struct dim3 {
  explicit dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

void* shared_memory();
bool shim_barrier(const char* file, int line, bool vote);

#define __syncthreads() void(shim_barrier(__FILE_NAME__, __LINE__, false))
#define __syncthreads_or(vote) shim_barrier(__FILE_NAME__, __LINE__, vote)

template <class T>
T __ldg(const T* address) {
  return *address;
}

using cudaStream_t = struct Stream*;
using cudaError_t = const char*;
constexpr cudaError_t cudaSuccess = nullptr;
inline const char* cudaGetErrorString(cudaError_t error) { return error; }

enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

struct cudaLaunchConfig_t {
  dim3 gridDim{}, blockDim{};
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream);
cudaError_t shim_allow_shared(void* kernel, int bytes);
cudaError_t shim_launch(const cudaLaunchConfig_t& config, void* kernel, const std::function<void()>& thread);

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  return shim_allow_shared(reinterpret_cast<void*>(kernel), bytes);
}

template <class Argument>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Argument), const Argument& argument) {
  static_assert(sizeof(Argument) <= 4096, "the limit on a kernel's parameters");
  return shim_launch(*config, reinterpret_cast<void*>(kernel), [=] { kernel(argument); });
}
