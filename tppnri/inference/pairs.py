"""One value for every pair of types, without a matrix of them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class PairValues:
    """`usual` for all pairs but those listed."""

    types: int
    usual: float
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # source * types + target, rising
    values: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def updated(self, source: ArrayLike, target: ArrayLike, values: ArrayLike) -> Self:
        """Of several values for one pair, the last counts."""
        added = np.asarray(source, np.int64) * self.types + np.asarray(target, np.int64)
        keys, last = np.unique(np.append(self.keys, added)[::-1], return_index=True)
        every = np.append(self.values, np.broadcast_to(values, added.shape))
        return type(self)(self.types, self.usual, keys, every[::-1][last])

    def at(self, source: ArrayLike, target: ArrayLike) -> np.ndarray:
        keys = np.asarray(source, np.int64) * self.types + np.asarray(target, np.int64)
        if not len(self.keys):
            return np.full(keys.shape, self.usual, float)
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[place] == keys, self.values[place], self.usual)

    @property
    def listed(self) -> tuple[np.ndarray, np.ndarray]:
        """The sources and the targets that go with `values`."""
        return np.divmod(self.keys, self.types)


def every_pair(types: int) -> tuple[np.ndarray, np.ndarray]:
    """Sources and targets that index a [source, target] matrix."""
    return np.arange(types)[:, None], np.arange(types)[None]
