"""Exchanges between ranks that end in an error, never in a hang or in garbage.

Before each exchange the ranks hold a roll call, in which each says what it is about to do. While a rank computes,
a thread answers "busy" for it, so gloo's timeout runs out only on a rank that is frozen or cut off.
"""

import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import torch
import torch.distributed as dist
from torch import Tensor

from tppnri.errors import FitError, InputError

BUSY, FAILED, MISTAKEN = -1, -2, -3  # any other answer is the checksum of an exchange's description
SECONDS_BETWEEN_ANSWERS = 1.0


class LostRankError(FitError):
    """The ranks can no longer reach each other."""


class Lockstep:
    def __init__(self, group: dist.ProcessGroup, timeout: float) -> None:
        self.index, self.count, self._group, self._timeout = group.rank(), group.size(), group, timeout
        self._turn, self._over, self._last_answer = threading.Lock(), threading.Event(), time.monotonic()
        self._error: Exception | None = None  # once set, nothing more is exchanged
        self._deputy = threading.Thread(target=self._answer_while_busy, daemon=True)
        self._deputy.start()

    def add_up(self, tensor: Tensor, purpose: str) -> None:
        on_host = tensor.detach().cpu().contiguous()
        with self._exchange(f"sum {purpose} {tensor.dtype} {tuple(tensor.shape)}"):
            dist.all_reduce(on_host, group=self._group)
        tensor.detach().copy_(on_host)

    def send(self, sender: int, data: bytes) -> bytes:
        """The `sender`'s data, on every rank."""
        with self._exchange(f"send {sender}"):
            return self._broadcast(sender, data)

    def finish(self) -> None:
        """Rank 0 has all that it needs by now, while the others still want to hear how it fared."""
        with nullcontext() if self.index else suppress(LostRankError), self._exchange("finish"):
            self._over.set()

    def fail(self, error: Exception) -> None:
        """Has the other ranks raise it too, at their next exchange."""
        mistake = isinstance(error, InputError | OSError)
        with suppress(InputError, FitError), self._guarded():
            self._wait_for_all(MISTAKEN if mistake else FAILED, str(error) or type(error).__name__)

    def close(self) -> None:
        self._over.set()
        self._deputy.join()

    @contextmanager
    def _exchange(self, description: str) -> Iterator[None]:
        with self._guarded():
            self._wait_for_all(zlib.crc32(description.encode()))
            yield

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._turn:
            if self._error:
                raise self._error
            try:
                yield
            except (InputError, FitError) as error:
                self._error = error
                raise
            except RuntimeError as error:  # gloo has no errors of its own
                what = f"was silent for {self._timeout:g} s" if "Timed out" in str(error) else "has stopped"
                self._error = LostRankError(f"Another rank {what}, so rank {self.index} cannot go on.")
                raise self._error from error
            except BaseException:  # as after Ctrl-C: the others may be half-way through an exchange
                self._error = LostRankError("An exchange between the ranks was interrupted.")
                raise

    def _wait_for_all(self, answer: int, complaint: str = "") -> None:
        while BUSY in (answers := self._roll_call(answer)):
            pass
        if failed := [rank for rank, given in enumerate(answers) if given in (FAILED, MISTAKEN)]:
            message = self._broadcast(failed[0], complaint.encode(errors="replace")).decode()
            raise (InputError if answers[failed[0]] == MISTAKEN else FitError)(f"On rank {failed[0]}: {message}")
        if len(set(answers)) > 1:
            raise FitError(
                "The ranks have fallen out of step, so there is no result. Run the same program and the same "
                "versions on all of them, on machines of one kind."
            )

    def _roll_call(self, answer: int) -> list[int]:
        answers = torch.zeros(self.count, dtype=torch.int64)
        answers[self.index] = answer
        dist.all_reduce(answers, group=self._group)
        self._last_answer = time.monotonic()
        return answers.tolist()

    def _broadcast(self, sender: int, data: bytes) -> bytes:
        size = torch.tensor(len(data))
        dist.broadcast(size, sender, self._group)
        buffer = bytearray(data if sender == self.index else int(size))
        if buffer:
            dist.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), sender, self._group)
        return bytes(buffer)

    def _answer_while_busy(self) -> None:
        interval = min(SECONDS_BETWEEN_ANSWERS, self._timeout / 10)
        with suppress(InputError, FitError):  # kept for the next exchange
            while not self._over.wait(interval):
                with self._guarded():
                    if not self._over.is_set() and time.monotonic() - self._last_answer >= interval:
                        self._roll_call(BUSY)


@contextmanager
def in_lockstep(group: dist.ProcessGroup, timeout: float) -> Iterator[Lockstep]:
    lockstep = Lockstep(group, timeout)
    try:
        yield lockstep
        lockstep.finish()
    except Exception as error:
        lockstep.fail(error)
        raise
    finally:
        lockstep.close()
