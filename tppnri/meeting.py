"""How ranks find each other."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

import torch.distributed as dist

from tppnri.errors import FitError, InputError


def count_ranks() -> int:
    """In the program's process group or, without one, according to the environment."""
    if dist.is_initialized():
        return dist.get_world_size()
    size, rank, port = (os.environ.get(name, "") for name in ("WORLD_SIZE", "RANK", "MASTER_PORT"))
    if size in ("", "1"):
        return 1
    numbers = size.isdecimal() and rank.isdecimal() and port.isdecimal()
    if not (numbers and int(rank) < int(size) and int(port) < 2**16 and os.environ.get("MASTER_ADDR")):
        raise InputError(
            f"WORLD_SIZE is {size}, so this process is one of several ranks, and needs a RANK below that, MASTER_ADDR "
            "and MASTER_PORT. Start it with torchrun, set them, or unset WORLD_SIZE."
        )
    return int(size)


@contextmanager
def own_group(timeout: float) -> Iterator[dist.ProcessGroup]:
    """A gloo group of all ranks, which leaves the program's own collectives alone."""
    program_has_group, patience = dist.is_initialized(), timedelta(seconds=timeout)
    try:
        if not program_has_group:
            store, rank, count = _rendezvous(patience)
            store = dist.PrefixStore(_name_meeting(store, rank, count, timeout), store)
            dist.init_process_group("gloo", store=store, rank=rank, world_size=count, timeout=patience)
        group = dist.new_group(backend="gloo", timeout=patience)
    except RuntimeError as error:
        reason = str(error).strip().split("\n")[0].rstrip(".")
        raise FitError(
            f"The ranks could not meet ({reason}). Start all of them within {timeout:g} s, with the same "
            "MASTER_ADDR and a free MASTER_PORT. GLOO_SOCKET_IFNAME chooses among a machine's networks."
        ) from error
    try:
        yield group
    finally:
        dist.destroy_process_group(group if program_has_group else None)


@cache
def _rendezvous(patience: timedelta) -> tuple[dist.Store, int, int]:
    """Kept, so that the store is not closed under a rank that comes early to the next meeting."""
    return next(dist.rendezvous("env://", timeout=patience))


def _name_meeting(store: dist.Store, rank: int, count: int, timeout: float) -> str:
    """The store outlives a torchrun restart, with the addresses of dead ranks in it. So each meeting has new keys.

    Every rank draws a ticket, and rank 0 answers them all with its own until the others have heard.
    """
    ticket = f"tppnri/{store.add('tppnri/tickets', 1)}"
    if rank:
        name = store.get(f"{ticket}/answer").decode()
        store.add(f"{name}/heard", 1)
        return name
    answered, deadline = 0, time.monotonic() + timeout
    while (heard := store.add(f"{ticket}/heard", 0)) < count - 1:
        if time.monotonic() > deadline:
            raise RuntimeError(f"only {heard + 1} of {count} came")
        drawn = store.add("tppnri/tickets", 0)
        for number in range(answered + 1, drawn + 1):
            store.set(f"tppnri/{number}/answer", ticket)
        answered = drawn
        time.sleep(0.01)
    return ticket
