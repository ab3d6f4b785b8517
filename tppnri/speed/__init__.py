"""Times the op beside PyTorch on this machine, for `tppnri check --benchmark` and the benchmarks."""
