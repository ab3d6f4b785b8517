"""The op as Triton kernels, launched by tppnri/ops/triton.py.

They use `while` loops and no libdevice, so that Triton's interpreter runs them too. States live in global memory and
pass through registers a tile of targets at a time, so there is no limit on the number of types. A barrier stands
wherever one thread may read what another wrote.
"""
