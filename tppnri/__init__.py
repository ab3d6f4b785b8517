"""Find which kinds of events drive which. Names load on first use, so that importing the package is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tppnri import hawkes, lens, metrics, nn, ops
    from tppnri.errors import FitError, InputError
    from tppnri.events import Events
    from tppnri.model import TPPNRI, load
    from tppnri.readers import read_events

__all__ = [
    "TPPNRI",
    "Events",
    "FitError",
    "InputError",
    "hawkes",
    "lens",
    "load",
    "metrics",
    "nn",
    "ops",
    "read_events",
]

_HOMES = {
    "TPPNRI": "model",
    "load": "model",
    "Events": "events",
    "read_events": "readers",
    "FitError": "errors",
    "InputError": "errors",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
