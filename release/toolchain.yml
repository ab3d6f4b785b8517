# What wheels are built and checked with. Linking against glibc 2.28 makes them manylinux_2_28 on any Linux.
# CUDA 12.9 knows sm_120 and still runs on the drivers of CUDA 12.
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=13
  - sysroot_linux-64=2.28
  - cuda-version=12.9
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - cuda-cudart-static
  - cuda-cuobjdump
  - python=3.12
  - python-build
  - wheel
  - auditwheel
  - patchelf
  - actionlint
