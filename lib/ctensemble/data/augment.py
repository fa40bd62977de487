"""Augmentation as a fixed set of copies, so that each passes a frozen network only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image

if TYPE_CHECKING:
    from ctensemble.data.cohort import Cohort


@dataclass(frozen=True)
class Transform:
    degrees: float = 0.0
    shift: tuple[float, float] = (0.0, 0.0)  # as shares of the side
    shear: float = 0.0  # in degrees
    brightness: float = 1.0
    flips: tuple[bool, bool] = (False, False)  # left to right, top to bottom
    extend: bool = False  # fill the corners from the edge, not with black

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        size, turn = len(picture), np.radians(self.degrees)
        matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        matrix = matrix @ [[1, np.tan(np.radians(self.shear))], [0, 1]] * np.where(self.flips, -1, 1)
        margin = size // 2 if self.extend else 0
        offset = margin + size / 2 + np.multiply(self.shift, size) - matrix @ [size / 2, size / 2]
        moved = Image.fromarray(np.pad(picture, margin, "edge")).transform(
            (size, size), Image.Transform.AFFINE, np.c_[matrix, offset].ravel().tolist(), Image.Resampling.BILINEAR
        )
        return (np.asarray(moved) * np.float32(self.brightness)).clip(0, 255).astype(np.uint8)


Draw = Callable[[np.random.Generator], Transform]


def jitter(
    degrees: float = 0.0,
    shift: float = 0.0,
    shear: float = 0.0,
    brightness: Sequence[float] = (1.0, 1.0),
    flips: Sequence[bool] = (True, True),
    extend: bool = False,
) -> Draw:
    """Transforms drawn evenly from within these limits."""

    def draw(random: np.random.Generator) -> Transform:
        turn, across, down, slant = (random.uniform(-1, 1, 4) * [degrees, shift, shift, shear]).tolist()
        mirrored, upside_down = ((random.random(2) < 0.5) & np.array(flips)).tolist()
        light = float(random.uniform(brightness[0], brightness[1]))
        return Transform(turn, (across, down), slant, light, (mirrored, upside_down), extend)

    return draw


def with_copies(cohort: "Cohort", count: int, draw: Draw, seed: int, only: str | None = None) -> "Cohort":
    """Add `count` transformed copies of each image, or `only` of one class. A protocol decides where they may go."""
    table = cohort.table
    originals = table[(table["copy"] == 0) & ((table["label"] == only) | (only is None))]
    first = int(table["copy"].max()) + 1
    copies = [
        originals.assign(
            image=originals["image"] + f"#aug{copy}",
            copy=copy,
            one_sided=only is not None,
            transform=[draw(np.random.default_rng([seed, copy, int(key, 16)])) for key in originals["key"]],
        )
        for copy in range(first, first + count)
    ]
    return cohort.with_table(pd.concat([table, *copies]))
