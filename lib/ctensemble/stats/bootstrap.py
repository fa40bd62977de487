"""A bootstrap over groups, with the same draws for every model."""

import warnings

import numpy as np
import pandas as pd

from ctensemble.predictions import Predictions
from ctensemble.stats.metrics import Values, macro_auc, overall

DRAWS = 1000


class Bootstrap:
    """Weighting 0 is the data as it is; each later one draws the groups again, with replacement."""

    def __init__(self, groups: pd.Series, draws: int = DRAWS) -> None:
        self._groups = pd.Index(sorted(set(groups)))
        count, random = len(self._groups), np.random.default_rng(0)
        drawn = [np.bincount(random.integers(count, size=count), minlength=count) for _ in range(draws)]
        self._counts = np.stack([np.ones(count, int), *drawn], axis=1, dtype=np.float32)

    def weights(self, rows: Predictions) -> np.ndarray:
        return self._counts[self._groups.get_indexer(rows.table["group"])]

    def metrics(self, rows: Predictions, level: str) -> Values:
        """One model's metrics, pooled over folds and averaged over repeats."""
        repeats = [one for _, one in rows.at(level).by("repeat")]
        each = [
            overall(one.truth, one.probabilities, self.weights(one), rows.classes, rows.positive) for one in repeats
        ]
        return {name: np.mean([values[name] for values in each], axis=0) for name in each[0]}

    def mean_fold_auc(self, rows: Predictions, level: str) -> np.ndarray:
        folds = [fold.at(level) for _, fold in rows.by("repeat", "fold")]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return np.nanmean([macro_auc(fold.truth, fold.probabilities, self.weights(fold)) for fold in folds], axis=0)


def interval(values: np.ndarray) -> tuple[float, float, float]:
    """The value and its 95% interval. Draws that lack a class, and so have no value, are left out."""
    drawn = values[1:][np.isfinite(values[1:])]
    low, high = np.percentile(drawn, [2.5, 97.5]) if len(drawn) else (np.nan, np.nan)
    return float(values[0]), float(low), float(high)
