"""The same picture under two names."""

import numpy as np
import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.data.similarity import BLOCK, coarse, correlations, detail, neighbours, unit_vectors
from ctensemble.readers.pictures import resize

NEIGHBOURS = 8
OUTLINE, DETAIL = 0.98, 0.82  # least correlation of the thumbnails, and of the fine detail at 64 px
STANDOUT = 0.35  # a copy is this much closer than the last neighbour, so a uniform cohort is not all copies


def find_duplicates(cohort: Cohort) -> pd.DataFrame:
    """Pairs of images. Neighbouring slices of one known patient look alike by nature, and are not near duplicates."""
    table, vectors = cohort.table, unit_vectors(cohort.thumbnails)
    rows = pd.Series(np.arange(len(table)))
    earliest = rows.groupby(table["key"]).transform("first")
    repeated = (earliest != rows) & vectors.any(1)
    exact = pd.DataFrame({"first": earliest[repeated], "second": rows[repeated], "kind": "exact"})

    distinct = np.flatnonzero(earliest == rows)
    first, second = (
        distinct[side] for side in neighbours(unit_vectors(coarse(cohort.thumbnails[distinct], 8)), NEIGHBOURS)
    )
    distance = 1 - correlations(vectors, first, second)
    farthest = pd.Series(distance).groupby(first).transform("max").to_numpy()
    patient = table["patient"].where(~table["inferred"], "").to_numpy()
    strangers = (patient[first] != patient[second]) | (patient[first] == "")
    close = strangers & (distance <= 1 - OUTLINE) & (distance <= STANDOUT * farthest)
    pairs = np.unique(np.sort(np.c_[first, second][close], axis=1), axis=0)
    kept = [pair for block in np.split(pairs, range(BLOCK, len(pairs), BLOCK)) for pair in _confirmed(cohort, block)]
    near = pd.DataFrame(kept, columns=["first", "second"]).assign(kind="near")
    found, names = pd.concat([exact, near], ignore_index=True), table["image"].to_numpy()
    return found.assign(**{side: names[found[side].to_numpy(int)] for side in ("first", "second")})


def _confirmed(cohort: Cohort, pairs: np.ndarray) -> np.ndarray:
    if not len(pairs):
        return pairs
    first, second = (
        unit_vectors(detail(np.stack([resize(cohort.picture(row), 64) for row in side]))) for side in pairs.T
    )
    return pairs[np.einsum("ij,ij->i", first, second) >= DETAIL]
