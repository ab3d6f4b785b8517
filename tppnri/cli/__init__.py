"""The `tppnri` command. Commands import what they need when they run, so that help and usage errors are instant."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import tppnri
from tppnri.cli import checking, explaining, exporting, fitting, forecasting, launching, lens, simulating
from tppnri.errors import FitError, InputError

FAILED, USER_MISTAKE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if launching.among_ranks():
            raise InputError(f"{message}. See `{self.prog} --help`.")
        self.exit(USER_MISTAKE, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"tppnri {tppnri.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tppnri", description="Find which kinds of events drive which. Start with `tppnri demo`.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (fitting, forecasting, explaining, simulating, exporting, lens, checking):
        module.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is the command's own
        _spare_the_imports()
        arguments = sys.argv[1:]
    try:
        with launching.shared(arguments), _advice_on_memory():
            options = build_parser().parse_args(arguments)
            status = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; without the redirection, Python fails again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except InputError as error:
        return _fail(str(error), USER_MISTAKE)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), USER_MISTAKE)
    except FitError as error:
        return _fail(str(error), FAILED)
    except KeyboardInterrupt as interrupt:
        return _fail(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]), INTERRUPTED)
    return int(status or 0)


@contextmanager
def _advice_on_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On the CPU, torch has no error of its own for this.
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in ("CPUAllocator", "std::bad_alloc")):
            raise FitError("Out of memory. Use fewer events or types, or close other programs.") from error
        raise


def _spare_the_imports() -> None:
    """Searching torch's modules for garbage, as they load and again at exit, would take a third of a short command."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def _fail(message: str, status: int) -> int:
    print(f"tppnri: {message}", file=sys.stderr)
    return status
