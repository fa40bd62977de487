"""From members and splits to the table of predictions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ctensemble.data.cohort import Cohort
from ctensemble.data.groups import with_groups
from ctensemble.ensembles import Fusion
from ctensemble.errors import InputError
from ctensemble.models.network import Network
from ctensemble.predictions import Fold, Predictions, model_rows
from ctensemble.protocols import FOLD
from ctensemble.training.job import Job, Start
from ctensemble.training.member import Member
from ctensemble.training.results import Fit
from ctensemble.training.runner import run_jobs

Members = Sequence[Member] | Callable[[Fold], Sequence[Member]]  # the same in every fold, or each fold's own


@dataclass(frozen=True, eq=False)
class FoldRows:
    """One fold, as rows of the cohort. `held` lists its validation and test rows, and `held_rows` locates them."""

    fold: Fold
    listed: pd.DataFrame
    train: np.ndarray
    validation: np.ndarray
    held: pd.DataFrame
    held_rows: np.ndarray

    def job(self, start: Start, cohort: Cohort, scored: np.ndarray) -> Job:
        return Job(
            start, self.train, cohort.labels[self.train], self.validation, cohort.labels[self.validation], scored
        )


def fold_rows(cohort: Cohort, splits: pd.DataFrame) -> Iterator[FoldRows]:
    for key, listed in splits.groupby(FOLD, sort=False):
        rows, role = cohort.rows(listed["image"]), listed["role"].to_numpy()
        held = listed[role != "train"].assign(label=cohort.table["label"].to_numpy()[rows[role != "train"]])
        yield FoldRows(
            Fold(*key), listed, rows[role == "train"], rows[role == "validation"], held, rows[role != "train"]
        )


def split_outputs(network: Network, classes: int, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A fit's outputs as each head's probabilities (row, head, class), and its features."""
    logits = outputs[:, : len(network.heads) * classes].reshape(len(outputs), -1, classes)
    return softmax(logits.astype(float), axis=2), outputs[:, len(network.logits) * classes :]


@dataclass(frozen=True, eq=False)
class FoldFits:
    """One fold's fits, with their outputs for the rows in `scored`."""

    cohort: Cohort
    rows: FoldRows
    scored: np.ndarray
    results: list[tuple[Fit, np.ndarray]]

    def _of(self, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        at, classes = np.searchsorted(self.scored, rows), len(self.cohort.classes)
        return [split_outputs(fit.network, classes, outputs[at]) for fit, outputs in self.results]

    def features(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([features for _, features in self._of(rows)])

    @property
    def train(self) -> tuple[np.ndarray, np.ndarray]:
        """The members' joined features, and the labels. There is no such pair for the test rows."""
        return self.features(self.rows.train), self.cohort.labels[self.rows.train]

    @property
    def validation(self) -> tuple[np.ndarray, np.ndarray]:
        return self.features(self.rows.validation), self.cohort.labels[self.rows.validation]

    def models(self) -> Iterator[tuple[str, Fit, np.ndarray]]:
        """A member with several heads gives a model for each."""
        for (fit, _), (heads, _) in zip(self.results, self._of(self.rows.held_rows), strict=True):
            for at, name in enumerate(fit.network.heads if heads.shape[1] > 1 else [fit.name]):
                yield name, replace(fit, head=at, cohort=self.cohort), heads[:, at]


def _fit_folds(members: Members, cohort: Cohort, splits: pd.DataFrame, training_rows: bool) -> list[FoldFits]:
    cohort = with_groups(cohort)
    start, images = cache(lambda member, repeat: Start.of(member, cohort.classes, repeat)), cache(cohort.images)
    folds, jobs = [], []
    for rows in fold_rows(cohort, splits):
        own = [start(member, rows.fold.repeat) for member in (members(rows.fold) if callable(members) else members)]
        if not own or len({one.name for one in own}) < len(own):
            raise InputError(f"Members need different names; these are {[one.name for one in own]}.")
        if training_rows and (bare := [one.name for one in own if not one.network.features]):
            raise InputError(
                f'{bare[0]} has no features to extract. Give it the outputs {{"logits": ..., "features": ...}}.'
            )
        scored = np.union1d(rows.train if training_rows else rows.held_rows, rows.held_rows)
        folds.append((rows, scored, len(own)))
        jobs += [(rows.job(one, cohort, scored), images(one.network.size)) for one in own]
    results = iter(run_jobs(jobs))
    return [FoldFits(cohort, rows, scored, [next(results) for _ in range(count)]) for rows, scored, count in folds]


def _predictions(folds: Sequence[FoldFits], cohort: Cohort, splits: pd.DataFrame) -> Predictions:
    tables, parts = [], {}
    for fold in folds:
        for name, fit, probabilities in fold.models():
            tables.append(model_rows(fold.rows.held, name, probabilities, cohort.classes))
            parts[fold.rows.fold, name] = fit
            parts.setdefault((fold.rows.fold, fit.name), fit)
    return Predictions(pd.concat(tables or [splits], ignore_index=True), cohort.classes, cohort.positive, parts, splits)


def cross_predict(members: Members, cohort: Cohort, splits: pd.DataFrame) -> Predictions:
    """Train each member in each fold, and predict that fold's validation and test rows."""
    return _predictions(_fit_folds(members, cohort, splits, False), cohort, splits)


def extract_features(members: Members, cohort: Cohort, splits: pd.DataFrame) -> list[FoldFits]:
    """Train each member in each fold, and read its `features` for all that fold's rows."""
    return _fit_folds(members, cohort, splits, True)


def classify_features(name: str, classifiers: Sequence[Any], folds: Sequence[FoldFits]) -> Predictions:
    """The members' own predictions, and those of one fitted scikit-learn classifier for each fold's features."""
    cohort, tables, parts = folds[0].cohort, [], {}
    for classifier, fold in zip(classifiers, folds, strict=True):
        parts[fold.rows.fold, name] = fusion = Fusion.of([fit.name for fit, _ in fold.results], classifier, True)
        found = fusion.probabilities(fold.features(fold.rows.held_rows), len(cohort.classes))
        tables.append(model_rows(fold.rows.held, name, found, cohort.classes))
    return _predictions(folds, cohort, pd.concat([fold.rows.listed for fold in folds])).extended(tables, parts)
