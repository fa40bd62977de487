"""Networks as feature extractors, and a classifier on what they extract."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from ctensemble.data.cohort import Cohort
from ctensemble.ensembles import Fusion
from ctensemble.ensembles.base import Ensemble
from ctensemble.predictions import Fold, Predictions, model_rows
from ctensemble.training.cross import FoldRows, fold_rows
from ctensemble.training.job import Member
from ctensemble.training.results import Fit
from ctensemble.training.runner import run_jobs


def split_outputs(member: Member, classes: int, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A fit's outputs as each head's probabilities (row, head, class), and its features."""
    width = len(member.network.graph(classes).logits) * classes
    return softmax(outputs[:, :width].reshape(len(outputs), -1, classes).astype(float), axis=2), outputs[:, width:]


@dataclass(frozen=True, eq=False)
class Features:
    """One fold's fits, their heads' probabilities and their joined features, for the rows in `scored`."""

    rows: FoldRows
    fits: list[Fit]
    scored: np.ndarray
    heads: np.ndarray
    values: np.ndarray
    labels: np.ndarray  # the cohort's, with the test rows' hidden

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.scored, rows)]


def extract_features(
    members_of: Callable[[Fold], Sequence[Member]], cohort: Cohort, splits: pd.DataFrame
) -> list[Features]:
    folds = [(rows, np.union1d(rows.train, rows.held_rows)) for rows in fold_rows(cohort, splits)]
    members = {rows.fold: members_of(rows.fold) for rows, _ in folds}
    images = {size: cohort.images(size) for size in {one.network.size for own in members.values() for one in own}}
    jobs = [
        (rows.job(one, cohort, scored), images[one.network.size])
        for rows, scored in folds
        for one in members[rows.fold]
    ]
    results, extracted = iter(run_jobs(jobs)), []
    for rows, scored in folds:
        own = [next(results) for _ in members[rows.fold]]
        heads, values = zip(
            *(split_outputs(fit.member, len(cohort.classes), outputs) for fit, outputs in own), strict=True
        )
        labels, known = np.full(len(cohort.labels), -1), np.union1d(rows.train, rows.validation)
        labels[known] = cohort.labels[known]
        extracted.append(Features(rows, [fit for fit, _ in own], scored, np.hstack(heads), np.hstack(values), labels))
    return extracted


def classify_features(
    name: str, classifiers: Sequence[Ensemble], features: Sequence[Features], heads: Sequence[str], cohort: Cohort
) -> Predictions:
    """Each fold's classifier, fitted on its training rows' features, beside the networks' own `heads`."""
    tables: list[pd.DataFrame] = []
    parts: dict[tuple[Fold, str], Fit | Fusion] = {}
    for classifier, fold in zip(classifiers, features, strict=True):
        rows, held = fold.rows, np.searchsorted(fold.scored, fold.rows.held_rows)
        fits = {fit.member.name: fit for fit in fold.fits}
        fusion = Fusion(tuple(fits), classifier, fold.of(rows.train), fold.labels[rows.train])
        tables += [model_rows(rows.held, head, fold.heads[held, at], cohort.classes) for at, head in enumerate(heads)]
        tables.append(model_rows(rows.held, name, fusion.estimator.predict_proba(fold.values[held]), cohort.classes))
        parts |= {(rows.fold, model): fit for model, fit in fits.items()}
        parts[rows.fold, name] = fusion
    return Predictions(pd.concat(tables, ignore_index=True), cohort.classes, cohort.positive, parts)
