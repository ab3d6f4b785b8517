#include "kernels.h"

#define TPPNRI_LANES 4
#define TPPNRI_KERNELS portable_kernels
#include "instantiate.h"
