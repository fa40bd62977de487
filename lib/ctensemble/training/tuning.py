"""Searching a member's settings in each fold, and training a classifier on members' features."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from ctensemble.data.cohort import Cohort
from ctensemble.ensembles import Fusion, KernelSVM
from ctensemble.ensembles.base import Ensemble, best_temperature, log_loss
from ctensemble.ensembles.features import Products
from ctensemble.predictions import Fold, Predictions, model_rows
from ctensemble.progress import bar
from ctensemble.search.budget import Optimiser, Search, minimise
from ctensemble.search.space import Point, Space
from ctensemble.training.cross import FoldRows, fold_rows
from ctensemble.training.job import Member
from ctensemble.training.results import Fit
from ctensemble.training.runner import run_jobs

TIE_BREAK = 0.01


def validation_cost(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The error rate. A little of the log loss breaks its many ties."""
    return float((probabilities.argmax(1) != labels).mean()) + TIE_BREAK * log_loss(probabilities, labels)


def split_outputs(member: Member, classes: int, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A fit's outputs as each head's probabilities (row, head, class), and its features."""
    width = len(member.network.graph(classes).logits) * classes
    return softmax(outputs[:, :width].reshape(len(outputs), -1, classes).astype(float), axis=2), outputs[:, width:]


def search_members(
    make: Callable[[Point], Member],
    cohort: Cohort,
    splits: pd.DataFrame,
    optimiser: Optimiser,
    space: Space,
    budget: int,
    seed: int,
) -> dict[Fold, Search]:
    """One search in each fold, on its validation rows. They advance together, so that a cluster has work for all."""
    folds = list(fold_rows(cohort, splits))
    searches = {rows.fold: Search(optimiser, space, budget, _seed(seed, rows.fold)) for rows in folds}
    sizes: dict = {}
    with bar("Searching", budget * len(folds), "fits") as progress:
        while asked := [(rows, make(point)) for rows in folds if (point := searches[rows.fold].ask()) is not None]:
            jobs = [
                (
                    rows.job(member, cohort, rows.validation),
                    sizes.setdefault(size := member.network.size, cohort.images(size)),
                )
                for rows, member in asked
            ]
            for (rows, member), (_, outputs) in zip(asked, run_jobs(jobs, disable=True), strict=True):
                heads, _ = split_outputs(member, len(cohort.classes), outputs)
                searches[rows.fold].tell(validation_cost(heads.mean(1), cohort.labels[rows.validation]))
            progress.update(len(asked))
    return searches


def _seed(seed: int, fold: Fold) -> int:
    return int(np.random.SeedSequence([seed, fold.repeat, fold.fold]).generate_state(1)[0])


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


def search_svm(
    features: Features, optimiser: Optimiser, space: Space, budget: int, seed: int
) -> tuple[KernelSVM, Search]:
    """The SVM that does best on the fold's validation rows. Dot products are computed once, not for each candidate."""
    rows, train = features.rows, features.of(features.rows.train)
    inner, outer = Products.of(train, train), Products.of(features.of(rows.validation), train)
    labels = features.labels[rows.validation]

    def tempered(point: Point) -> tuple[float, np.ndarray]:
        decisions = KernelSVM(**point).fit_products(inner, features.labels[rows.train]).decide(outer)
        temperature = best_temperature(decisions, labels)
        return temperature, softmax(decisions / temperature, axis=1)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        search = minimise(
            lambda point: validation_cost(tempered(point)[1], labels), optimiser, space, budget, _seed(seed, rows.fold)
        )
        return KernelSVM(**search.best, temperature=tempered(search.best)[0]), search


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
