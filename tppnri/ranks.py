"""Several processes that share one fit. Outside `together` there is one rank, whatever torch.distributed holds."""

import heapq
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np
from torch import Tensor

from tppnri import archive
from tppnri.errors import InputError
from tppnri.lockstep import Lockstep, in_lockstep
from tppnri.meeting import count_ranks, own_group

TIMEOUT = 300.0  # seconds

Value = TypeVar("Value")


@dataclass(frozen=True)
class _Team:
    lockstep: Lockstep | None = None
    index: int = 0
    count: int = 1
    index_here: int = 0
    count_here: int = 1


_team = _Team()


@contextmanager
def together(timeout: float = TIMEOUT) -> Iterator[None]:
    """Shares each fit in the block among all ranks. Every rank must enter it, and an error on one ends it on all.

    The ranks are those of the program's process group or, without one, those that the environment names, as
    torchrun sets it. A rank counts as lost after `timeout` seconds without a sign of life; a busy one gives them.
    """
    global _team
    if _team.lockstep or count_ranks() == 1:
        yield
        return
    with own_group(timeout) as group, in_lockstep(group, timeout) as lockstep:
        hosts = [lockstep.send(sender, socket.gethostname().encode()) for sender in range(lockstep.count)]
        own = hosts[lockstep.index]
        _team = _Team(lockstep, lockstep.index, lockstep.count, hosts[: lockstep.index].count(own), hosts.count(own))
        try:
            # The ranks draw the same random numbers, which only the same libraries promise.
            for package in ("tppnri", "torch", "numpy"):
                found = {f"the version of {package}": version(package).partition("+")[0]}
                require_same(found, "Install the same on every machine.")
            yield
        finally:
            _team = _Team()


def count() -> int:
    return _team.count


def index() -> int:
    return _team.index


def count_here() -> int:
    """The ranks on this machine."""
    return _team.count_here


def index_here() -> int:
    """This rank's place among those on its machine."""
    return _team.index_here


def share(sizes: np.ndarray) -> np.ndarray:
    """The ascending indices of the items that fall to this rank, so that all get about the same total size."""
    if count() == 1:
        return np.arange(len(sizes))
    loads, owner = [(0, rank) for rank in range(count())], np.empty(len(sizes), int)
    for item in np.argsort(-sizes, kind="stable").tolist():
        load, rank = loads[0]
        owner[item] = rank
        heapq.heapreplace(loads, (load + sizes[item], rank))
    return np.flatnonzero(owner == index())


def require_same(facts: Mapping[str, Any], cure: str) -> None:
    """Refuses, on all ranks, the first of these values in which one differs from rank 0."""
    first, *others = from_each(dict(facts)) if count() > 1 else [{}]
    for rank, other in enumerate(others, 1):
        for name, value in first.items():
            if archive.fingerprint({"": value}) != archive.fingerprint({"": other.get(name)}):
                plain = all(isinstance(shown, str | int | float | None) for shown in (value, other.get(name)))
                detail = f" ({value} and {other.get(name)})" if plain else ""
                raise InputError(f"Ranks 0 and {rank} differ in {name}{detail}. {cure}")


def add_up(tensor: Tensor) -> Tensor:
    """Replaces `tensor` by its sum over the ranks, the same to the bit on each. All must call from the same line."""
    if _team.lockstep:
        caller = sys._getframe(1)
        _team.lockstep.add_up(tensor, f"{caller.f_code.co_qualname} {caller.f_lineno}")
    return tensor


def from_first(value: Value) -> Value:
    """Rank 0's nested dicts and lists of tensors, arrays, numbers and text. Every rank gets a copy, on the CPU."""
    return _from(0, value)


def from_each(value: Value) -> list[Value]:
    """As `from_first`, but every rank's value."""
    return [_from(sender, value) for sender in range(count())]


def _from(sender: int, value: Any) -> Any:
    if not _team.lockstep:
        return value
    return archive.from_bytes(_team.lockstep.send(sender, archive.to_bytes(value) if sender == index() else b""))
