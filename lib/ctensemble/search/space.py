"""What a search may choose from. Optimisers move in a cube from -1 to 1, and dimensions give that a meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Real:
    low: float
    high: float
    log: bool = False

    def at(self, share: float) -> float:
        value = self.low * (self.high / self.low) ** share if self.log else self.low + (self.high - self.low) * share
        return float(min(max(value, self.low), self.high))


@dataclass(frozen=True)
class Integer:
    low: int
    high: int
    log: bool = False

    def at(self, share: float) -> int:
        return min(int(np.floor(Real(self.low, self.high + 1, self.log).at(share))), self.high)


@dataclass(frozen=True)
class Choice:
    values: Sequence[Any]

    def at(self, share: float) -> Any:
        return self.values[Integer(0, len(self.values) - 1).at(share)]


Space = Mapping[str, Real | Integer | Choice]
Point = dict[str, Any]


def point_at(space: Space, position: np.ndarray) -> Point:
    shares = (position.clip(-1, 1) + 1) / 2
    return {name: dimension.at(share) for (name, dimension), share in zip(space.items(), shares, strict=True)}
