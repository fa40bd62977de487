"""Searching the settings of a network or an SVM in each fold, on that fold's validation rows."""

import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from ctensemble.data.cohort import Cohort
from ctensemble.ensembles import KernelSVM
from ctensemble.ensembles.base import best_temperature, log_loss
from ctensemble.ensembles.features import Products
from ctensemble.predictions import Fold
from ctensemble.progress import bar
from ctensemble.search.budget import Optimiser, Search, minimise
from ctensemble.search.space import Point, Space
from ctensemble.training.cross import fold_rows
from ctensemble.training.features import Features, split_outputs
from ctensemble.training.job import Member
from ctensemble.training.runner import run_jobs

TIE_BREAK = 0.01


def validation_cost(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The error rate. A little of the log loss breaks its many ties."""
    return float((probabilities.argmax(1) != labels).mean()) + TIE_BREAK * log_loss(probabilities, labels)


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
    images = cache(cohort.images)
    with bar("Searching", budget * len(folds), "fits") as progress:
        while asked := [(rows, make(point)) for rows in folds if (point := searches[rows.fold].ask()) is not None]:
            jobs = [(rows.job(one, cohort, rows.validation), images(one.network.size)) for rows, one in asked]
            for (rows, member), (_, outputs) in zip(asked, run_jobs(jobs, progress), strict=True):
                heads, _ = split_outputs(member, len(cohort.classes), outputs)
                searches[rows.fold].tell(validation_cost(heads.mean(1), cohort.labels[rows.validation]))
    return searches


def _seed(seed: int, fold: Fold) -> int:
    return int(np.random.SeedSequence([seed, fold.repeat, fold.fold]).generate_state(1)[0])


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
