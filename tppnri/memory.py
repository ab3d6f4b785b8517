"""Refuses work that would not fit in memory, before it starts."""

import resource
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from tppnri.errors import InputError

MEMBERSHIPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name in MEMBERSHIPS (version 2 has none): the limit, the usage, and the prefix in memory.stat.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require(needed_bytes: float, what: str, cure: str) -> None:
    """`needed_bytes` come on top of what this process holds. `what` is the subject of a sentence, `cure` a sentence."""
    if needed_bytes > (free := at_hand()):
        sharing = f" to each of the {count} ranks on this machine" if (count := _ranks_here()) > 1 else ""
        raise InputError(
            f"{what} needs about {_show(needed_bytes)} of memory, but {_show(free)} is available{sharing}. {cure}"
        )


def at_hand() -> int:
    """The bytes that this process can still take without swapping, if the machine's other ranks take as many."""
    free: int = min([psutil.virtual_memory().available, *_left_in_cgroups()]) // _ranks_here()
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        free = min(free, address_space - psutil.Process().memory_info().vms)
    return max(free, 0)


def _ranks_here() -> int:
    """A process that has not loaded `ranks` has no others, and reading a file should not wait for torch."""
    ranks = sys.modules.get("tppnri.ranks")
    return int(ranks.count_here()) if ranks else 1


def _left_in_cgroups() -> Iterator[int]:
    """A container or a batch job may be limited at any level above this process, which psutil does not see."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, prefix = _CGROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for folder in (CGROUPS / controller / level for level in (own, *own.parents)):
            try:
                limit, usage = (int((folder / name).read_text()) for name in (limit_file, usage_file))
                counters = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
            except (OSError, ValueError):  # a level that is hidden from a container, or whose limit is "max"
                continue
            cached = sum(int(counters.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))
            yield limit - usage + cached


def _show(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
