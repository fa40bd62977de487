"""Slices with lesions painted in by a notebook's function. Each is painted once, and kept in the cache."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from ctensemble.data.cohort import Cohort
from ctensemble.data.images import Images
from ctensemble.data.preprocess import stretch_mask
from ctensemble.readers.pictures import resize
from ctensemble.storage import cache
from ctensemble.storage.arrays import cached_array
from ctensemble.storage.code import capture
from ctensemble.storage.files import code_digest, digest

SIDE = 308  # of the canvas
LEAST_LUNG = 0.1  # of a slice that is to be painted

# From a prepared slice, its lungs and a generator, to the painted slice and where it was painted.
Paint = Callable[[np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


class Paintings:
    """A list that grows. A painting depends on its slice, its seed and the code alone."""

    def __init__(self, cohort: Cohort, paint: Paint) -> None:
        self.cohort, self._paint, self._plain = cohort, paint, cohort.images(SIDE)
        self._places: dict[tuple[int, int], int] = {}
        self._keys: list[str] = []

    @cached_property
    def _code(self) -> str:
        return digest(capture([self._paint]).source, code_digest("data/painting.py"))

    def add(self, row: int, seed: int) -> tuple[int, np.ndarray]:
        """Its place in the list, and where it was painted."""
        if (place := self._places.setdefault((row, seed), len(self._places))) == len(self._keys):
            self._keys.append(digest(self._plain.keys[row], seed, self._code))
        return place, self._painted(row, seed)[1] > 0

    def _painted(self, row: int, seed: int) -> np.ndarray:
        def new() -> np.ndarray:
            random = np.random.default_rng([seed, int(self.cohort.table["key"].iat[row], 16)])
            lungs = stretch_mask(self.cohort.inside(row), SIDE, SIDE)
            picture, where = self._paint(self._plain.pixels(np.array([row]))[0], lungs, random)
            return np.stack([np.round(picture).clip(0, 255), where]).astype(np.uint8)

        return cached_array(_path(self._keys[self._places[row, seed]]), new)

    def images(self, size: int) -> Images:
        listed = list(self._places)
        return Images(
            np.array(self._keys, "S32"),
            lambda places: np.stack([resize(self._painted(*listed[place])[0], size) for place in places]),
        )


def _path(key: str) -> Path:
    return cache.folder("slices") / key[:2] / f"{key}.safetensors"
