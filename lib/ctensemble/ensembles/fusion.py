"""Fitting an ensemble in each fold, and adding its rows to the predictions."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ctensemble.ensembles.base import Ensemble
from ctensemble.ensembles.generator import NoSuchEnsemble
from ctensemble.predictions import Predictions, model_rows


@dataclass(frozen=True, eq=False)
class Fusion:
    """One fold's ensemble, with the arrays that it is fitted from: a run folder keeps those in place of a pickle."""

    members: tuple[str, ...]
    settings: Ensemble
    inputs: np.ndarray  # probabilities (row, member, class), or joined features (row, feature)
    labels: np.ndarray

    @cached_property
    def estimator(self) -> Ensemble:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # an SVM's iterations are capped
            return clone(self.settings).fit(self.inputs, self.labels)

    @property
    def weights(self) -> dict[str, float]:
        """Each member's say; equal where the rule has no weights."""
        equal = np.full(len(self.members), 1 / len(self.members))
        return dict(zip(self.members, getattr(self.estimator, "weights_", equal).tolist(), strict=True))


def add_ensemble(
    predictions: Predictions, name: str, ensemble: Ensemble, members: Sequence[str] | None = None
) -> Predictions:
    """Fit on each fold's validation rows, and on nothing else. The members default to all trained networks."""
    tables, parts = [], {}
    for fold, rows in predictions.folds():
        trained = [model for model in rows.models if not isinstance(predictions.parts.get((fold, model)), Fusion)]
        own = tuple(members or trained)
        if not set(own) <= set(rows.models):
            continue
        first, stacked = rows.select(model=own).stack(own)
        validation = (first.table["role"] == "validation").to_numpy()
        fusion = Fusion(own, ensemble, stacked[validation], first.truth[validation])
        with suppress(NoSuchEnsemble):
            tables.append(model_rows(first.table, name, fusion.estimator.predict_proba(stacked), predictions.classes))
            parts[fold, name] = fusion
    return predictions.extended(tables, parts)
