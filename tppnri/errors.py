"""What the package says when something is wrong or doubtful."""

from typing import NamedTuple


class InputError(ValueError):
    """A user's mistake. The message names the cause and the cure; the command line exits with status 2."""


class FitError(RuntimeError):
    """A computation that gave no usable result, such as a diverged fit or a runaway simulation."""


class Notice(NamedTuple):
    """Something doubtful about the data or a result that does not stop the work."""

    code: str
    message: str
