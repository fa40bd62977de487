"""From members and splits to the table of predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from ctensemble.data.cohort import Cohort
from ctensemble.predictions import Fold, Predictions, model_rows
from ctensemble.protocols import FOLD
from ctensemble.training.job import Job, Member
from ctensemble.training.runner import run_jobs


@dataclass(frozen=True, eq=False)
class FoldRows:
    """One fold, as rows of the cohort. `held` lists its validation and test rows, and `held_rows` locates them."""

    fold: Fold
    train: np.ndarray
    validation: np.ndarray
    held: pd.DataFrame
    held_rows: np.ndarray

    def job(self, member: Member, cohort: Cohort, scored: np.ndarray) -> Job:
        labels, member = cohort.labels, replace(member, seed=member.seed + self.fold.repeat - 1)
        return Job(
            member,
            len(cohort.classes),
            self.train,
            labels[self.train],
            self.validation,
            labels[self.validation],
            scored,
        )


def fold_rows(cohort: Cohort, splits: pd.DataFrame) -> Iterator[FoldRows]:
    for key, listed in splits.groupby(FOLD, sort=False):
        rows, role = cohort.rows(listed["image"]), listed["role"].to_numpy()
        held = listed[role != "train"].assign(label=cohort.table["label"].to_numpy()[rows[role != "train"]])
        yield FoldRows(Fold(*key), rows[role == "train"], rows[role == "validation"], held, rows[role != "train"])


def cross_predict(members: Sequence[Member], cohort: Cohort, splits: pd.DataFrame) -> Predictions:
    """Train each member in each fold, and predict that fold's validation and test rows."""
    images = {size: cohort.images(size) for size in {member.network.size for member in members}}
    folds = list(fold_rows(cohort, splits))
    pairs = [(member, rows) for member in members for rows in folds]
    jobs = [
        (rows.job(member, cohort, np.unique(rows.held_rows)), images[member.network.size]) for member, rows in pairs
    ]
    tables, parts = [], {}
    for (member, rows), (job, _), (fit, outputs) in zip(pairs, jobs, run_jobs(jobs), strict=True):
        logits = outputs[np.searchsorted(job.scored, rows.held_rows), : job.classes].astype(float)
        tables.append(model_rows(rows.held, member.name, softmax(logits, axis=1), cohort.classes))
        parts[rows.fold, member.name] = fit
    return Predictions(pd.concat(tables or [splits], ignore_index=True), cohort.classes, cohort.positive, parts)
