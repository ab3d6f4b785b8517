"""`tppnri fit` as one of several ranks, which torchrun or the user has started."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO

from tppnri.errors import FitError, InputError

TIMEOUT_VARIABLE = "TPPNRI_TIMEOUT"


def among_ranks() -> bool:
    return os.environ.get("WORLD_SIZE", "") not in ("", "1")


@contextmanager
def shared(arguments: Sequence[str]) -> Iterator[None]:
    """Joins the other ranks before the flags are read, so that they also hear of a mistake in those."""
    if not (among_ranks() and "fit" in arguments[:1] and {"-h", "--help"}.isdisjoint(arguments)):
        yield
        return
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "FATAL")  # or a failed connection comes with pages of C++ frames
    from tppnri import ranks
    from tppnri.lockstep import LostRankError

    reports_errors = True
    try:
        with ranks.together(_timeout(ranks.TIMEOUT)):
            reports_errors = ranks.index_here() == 0  # once on each machine
            _share_cores(ranks.count_here())
            out, err = (StringIO(), StringIO()) if ranks.index() else (sys.stdout, sys.stderr)
            with redirect_stdout(out), redirect_stderr(err):
                yield
    except LostRankError as error:  # the lost one may be the one that reports
        raise FitError(f"{error} Start all ranks again, with --resume.") from error
    except (InputError, FitError, OSError, KeyboardInterrupt):
        if not reports_errors:
            sys.stderr = StringIO()
        raise


def _timeout(default: float) -> float:
    text = os.environ.get(TIMEOUT_VARIABLE, str(default))
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 1 <= seconds <= 1e6:
        raise InputError(f"{TIMEOUT_VARIABLE} is {text!r}. Give a number of seconds, from 1 to 1000000.")
    return seconds


def _share_cores(ranks_here: int) -> None:
    """Left alone, torchrun gives each rank one thread, and ranks started by hand would each take every core."""
    import joblib
    import torch

    threads = os.environ.get("OMP_NUM_THREADS")
    from_torchrun = threads == "1" and "TORCHELASTIC_RUN_ID" in os.environ
    if ranks_here > 1 and (threads is None or from_torchrun):
        torch.set_num_threads(max(joblib.cpu_count(only_physical_cores=True) // ranks_here, 1))
