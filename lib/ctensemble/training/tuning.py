"""Searching a member's settings in each fold, on that fold's validation rows."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.predictions import Fold
from ctensemble.progress import bar
from ctensemble.search.budget import Optimiser, Search, middle
from ctensemble.search.space import Point, Space
from ctensemble.training.cross import split_outputs
from ctensemble.training.folds import fold_rows
from ctensemble.training.job import Start
from ctensemble.training.member import Member
from ctensemble.training.runner import run_jobs


def search_members(
    make: Callable[[Point], Member],
    cost: Callable[[np.ndarray, np.ndarray], float],
    cohort: Cohort,
    splits: pd.DataFrame,
    optimiser: Optimiser,
    space: Space,
    budget: int,
    seed: int,
) -> dict[Fold, Search]:
    """`cost` gets the mean of the heads' probabilities, and the labels.

    The folds' searches advance together, so that a cluster has work for all. A fold whose validation rows are too few
    to choose on takes the middle of the space.
    """
    folds, images = list(fold_rows(cohort, splits)), cache(cohort.images)
    searches = {
        rows.fold: Search(optimiser, space, budget, rows.fold.seed(seed)) if rows.chooses else Search(middle, space, 1)
        for rows in folds
    }
    with bar("Searching", sum(one.budget for one in searches.values()), "fits") as progress:
        while asked := [(rows, point) for rows in folds if (point := searches[rows.fold].ask()) is not None]:
            starts = [(rows, Start.of(make(point), cohort.classes, rows.fold.repeat)) for rows, point in asked]
            jobs = [(rows.job(one, rows.validation), images(one.network.size)) for rows, one in starts]
            for (rows, _), (fit, outputs) in zip(asked, run_jobs(jobs, progress), strict=True):
                heads, _ = split_outputs(fit.network, len(cohort.classes), outputs)
                searches[rows.fold].tell(cost(heads.mean(1)[rows.evened], cohort.labels[rows.validation][rows.evened]))
    return searches
