"""Writing files whole or not at all."""

import fcntl
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

# A new set of files passes through these folders. Renaming the first to the second commits it.
_WRITING, _COMMITTED, _MOVING = ".tppnri-writing", ".tppnri-committed", ".tppnri-moving"


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` if the block ends without an error."""
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout, must not be replaced
        yield path
        return
    path = path.resolve()
    draft = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_files(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """Yields an empty folder to write to, whose files then take the place of `names` in `folder`, all together.

    Other files in `folder` stay. It never holds files of two sets, and `finish_replacing` completes a set whose
    writer was killed while moving it in.
    """
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / _WRITING
    with _locked(folder):
        _move_in(folder, names)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            for path in draft.iterdir():
                _flush(path)
            draft.rename(folder / _COMMITTED)
            _move_in(folder, names)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            _move_in(folder, names)  # goes on after a Ctrl-C in the call above


def finish_replacing(folder: Path, names: Collection[str]) -> None:
    """Call before reading files that `replacing_files` wrote."""
    if (folder / _COMMITTED).is_dir() or (folder / _MOVING).is_dir():
        with _locked(folder):
            _move_in(folder, names)


def _move_in(folder: Path, names: Collection[str]) -> None:
    committed, moving = folder / _COMMITTED, folder / _MOVING
    if committed.is_dir():
        for name in names:
            (folder / name).unlink(missing_ok=True)
        committed.rename(moving)
    if moving.is_dir():
        for path in sorted(moving.iterdir()):
            path.replace(folder / path.name)
        moving.rmdir()


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
