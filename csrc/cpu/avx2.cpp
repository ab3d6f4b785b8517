#include "kernels.h"

#ifdef __x86_64__
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define TPPNRI_LANES 8
#define TPPNRI_KERNELS avx2_kernels
#include "instantiate.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
