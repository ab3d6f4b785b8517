"""Saves a training loop's state now and then, so that an interrupted fit can go on."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tppnri import archive, ranks
from tppnri.errors import InputError

KIND, FORMAT_VERSION = "tppnri checkpoint", 1
SECONDS_BETWEEN_SAVES = 15.0

LoopState = dict[str, Any]  # nested dicts and lists of tensors, numpy arrays, numbers and text


class Checkpoint:
    """A loop calls `restore` once, then `offer` after every step. Without a path, both do nothing.

    `fingerprint` stands for the data and the settings, so that one fit never goes on from another's state.
    Every rank makes these calls, but only rank 0 touches the file.
    """

    def __init__(self, path: Path | None = None, fingerprint: str = "", resume: bool = False) -> None:
        self.path, self.fingerprint, self.resume = path, fingerprint, resume
        self._last_saved = time.monotonic()

    def restore(self) -> LoopState | None:
        """The state last saved, or None if the fit starts from the beginning."""
        return ranks.from_first(None if ranks.index() else self._read())

    def _read(self) -> LoopState | None:
        if not (self.resume and self.path and self.path.exists()):
            return None
        saved = archive.read(self.path, KIND, FORMAT_VERSION)
        if saved["fingerprint"] != self.fingerprint:
            raise InputError(
                f"{self.path} comes from a fit of other events or with other settings. Repeat the interrupted "
                "command, or leave out --resume to start again."
            )
        state: LoopState = saved["state"]
        return state

    def offer(self, make_state: Callable[[], LoopState]) -> None:
        """Saves the state if it is time to; otherwise `make_state` is not called."""
        if self.path and not ranks.index() and time.monotonic() - self._last_saved >= SECONDS_BETWEEN_SAVES:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            archive.write(self.path, {"fingerprint": self.fingerprint, "state": make_state()}, KIND, FORMAT_VERSION)
            self._last_saved = time.monotonic()
