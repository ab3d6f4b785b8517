"""Runs tests where Triton's kernels can run: on the GPU if there is one, and else in Triton's interpreter.

The interpreter must be chosen before Triton is first imported, so these tests get a process of their own.
"""

import functools
import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

from tppnri.ops import backends
from tppnri.ops import triton as driver

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _poisoned(like, *shape, dtype=torch.float32):
    return like.new_full(shape, torch.nan, dtype=dtype)


def _prepare():
    driver._empty = _poisoned
    if DEVICE == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
        np.seterr(all="ignore")  # as on a GPU, both sides of a `where` are computed
        driver.why_unavailable = lambda: None
        driver.DEVICE_TYPE = backends.FUSED_DEVICES["triton"] = "cpu"


@functools.cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)


def _call(module, name, arguments):
    getattr(importlib.import_module(module), name).__wrapped__(**arguments)


def with_kernels(test):
    @functools.wraps(test)
    def run(**arguments):
        _process().submit(_call, test.__module__, test.__name__, arguments).result()

    return run
