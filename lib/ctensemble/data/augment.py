"""Augmentation as a fixed set of copies, so that each passes a frozen network only once."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.data.groups import with_groups
from ctensemble.data.transform import Transform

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


def with_copies(cohort: Cohort, count: int, draw: Draw, seed: int, only: str | None = None) -> Cohort:
    """With `count` transformed copies of each image, or further ones `only` of one class, in place of any earlier.

    A protocol decides where they may go.
    """
    cohort = with_groups(cohort)
    table = cohort.table[~cohort.table["one_sided"] if only else cohort.table["copy"] == 0]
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
