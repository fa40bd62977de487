"""Dealing whole groups into parts of given shares, at random and alike in class and site."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

FEWEST_TO_CHOOSE = 4  # groups of each class; a validation part with fewer is thin


def deal(
    units: pd.Series,
    table: pd.DataFrame,
    shares: Sequence[float],
    random: np.random.Generator,
    fewest: Sequence[int] = (),
) -> np.ndarray:
    """A part for each row. `table` has its `stratum` and perhaps `site`; a part gets its `fewest` of each stratum.

    Large units go first, each to any part that has room for it. The small ones then even the parts out.
    """
    unit, names = pd.factorize(units)
    label = _main_value(unit, table["stratum"])
    site = _main_value(unit, table["site"]) if "site" in table else np.zeros(len(names), int)
    rows, wanted = np.bincount(unit), np.divide(shares, sum(shares))
    chosen, owed = np.zeros(len(names), int), np.zeros(len(wanted))
    for one in np.unique(label):
        own = random.permutation(np.flatnonzero(label == one))
        room, lacking, left = np.zeros(len(wanted)), np.array(fewest or [1] * len(wanted)), len(own)
        for place in random.permutation(np.unique(site[own])):
            here = own[site[own] == place]
            room += wanted * rows[here].sum()
            for index in here[np.argsort(-rows[here], kind="stable")]:
                allowed = lacking > 0 if left <= lacking.sum() else np.ones(len(wanted), bool)
                chosen[index] = part = _pick(np.where(allowed, room, -np.inf), rows[index], owed, random)
                room[part], lacking[part], left = room[part] - rows[index], max(lacking[part] - 1, 0), left - 1
        owed += room
    return chosen[unit]


def _main_value(unit: np.ndarray, values: pd.Series) -> np.ndarray:
    """For each unit, the value of which it holds the largest share."""
    codes = pd.factorize(values, sort=True)[0]
    counts = np.zeros((unit.max() + 1, codes.max() + 1))
    np.add.at(counts, (unit, codes), 1)
    return (counts / counts.sum(0)).argmax(1)


def _pick(room: np.ndarray, size: float, owed: np.ndarray, random: np.random.Generator) -> int:
    """By their room among the parts that it fits. Else the emptiest, and of those the one that others left short."""
    chances = np.where(room >= size * (1 - 1e-9), room, 0).cumsum()
    if chances[-1]:
        return int(np.searchsorted(chances, random.random() * chances[-1], "right"))
    return int(np.lexsort((random.random(len(room)), owed.round(6), room.round(6)))[-1])


def groups_in_rarest_class(table: pd.DataFrame, classes: Sequence[str]) -> int:
    return int(table.groupby("label")["group"].nunique().reindex(classes, fill_value=0).min())
