"""A detector's job: a fold's training slices as bags, with their masks and with painted copies of its controls."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.data.images import Images
from ctensemble.data.painting import LEAST_LUNG, Paint, Paintings
from ctensemble.data.preprocess import coverage
from ctensemble.errors import InputError
from ctensemble.progress import bar
from ctensemble.sources.classes import diseases
from ctensemble.training.folds import FoldRows
from ctensemble.training.job import Job
from ctensemble.training.patches import Marks

MOST_SLICES = 6400  # of one class in one fit: 200 volumes, which is plenty for a linear head
AMPLE = 40  # validation groups of each class that need no inner folds
MASK = 44  # px


def _small(mask: np.ndarray) -> np.ndarray:
    return (255 * coverage(mask, MASK, MASK)).round().astype(np.uint8)


class Bags:
    """Slices are picked in the order of their content's hash, so that folds share most of their paintings."""

    def __init__(self, cohort: Cohort, paint: Paint, count: int) -> None:
        self.cohort, self.count, self.paintings = cohort, count, Paintings(cohort, paint)
        self.diseases = np.array(diseases(cohort.classes, cohort.positive))
        self._inside = cache(lambda row: _small(cohort.inside(row)))
        self._lesion = cache(lambda row: _small(cohort.lesion(row)[cohort.box(row)]))
        self._painted = cache(lambda row, seed: (one := self.paintings.add(row, seed))[:1] + (_small(one[1]),))

    def images(self, size: int) -> Images:
        """The cohort's, then the paintings of all the jobs so far."""
        return self.cohort.images(size) + self.paintings.images(size)

    def numbered(self, rows: np.ndarray) -> np.ndarray:
        """A patient's slices are one bag. A slice is its own where its patient is a guess, or it has its own label."""
        table = self.cohort.table.iloc[rows]
        by_slice = (table.groupby("patient")["label"].nunique() > 1).any()
        alone = table["inferred"] & ~table["volume"] | by_slice & np.isin(self.cohort.labels[rows], self.diseases)
        return pd.factorize(("patient " + table["patient"]).mask(alone, "image " + table["image"]))[0]

    def parts(self, fold: FoldRows) -> list[FoldRows]:
        """The fold, and its inner folds. Fits are cheap, so test rows are calibrated on all the rows that there are."""
        inner = () if fold.is_validation.all() else fold.inner_folds(AMPLE)
        return [self._bounded(part) for part in (fold, *inner)]

    def _bounded(self, fold: FoldRows) -> FoldRows:
        """Whole bags, those with masks first, up to the most slices of each class."""
        table = self.cohort.table.iloc[fold.train].assign(bag=self.numbered(fold.train))
        bags = table.assign(plain=~table["image"].isin(self.cohort.lesions)).groupby("bag")
        bags = bags.agg(label=("label", "first"), plain=("plain", "all"), key=("key", "min"), slices=("key", "size"))
        bags = bags.sort_values(["plain", "key"])
        before = bags.groupby("label")["slices"].cumsum() - bags["slices"]
        return replace(fold, train=fold.train[table["bag"].isin(bags.index[before < MOST_SLICES])])

    def _canvases(self, rows: np.ndarray) -> np.ndarray:
        """The controls; where every class is a disease, any slice."""
        controls = rows[~np.isin(self.cohort.labels[rows], self.diseases)]
        rows = controls if len(controls) else rows
        rows = rows[np.argsort(self.cohort.table["key"].to_numpy()[rows], kind="stable")]
        rows = np.array([row for row in rows if self._inside(row).mean() > 255 * LEAST_LUNG][: self.count])
        if self.count and not len(rows):
            raise InputError("No lungs were found in the controls. For another part of the body, pass -p region any.")
        return rows

    def marked(self, jobs: Sequence[Job]) -> list[Job]:
        marked = []
        with bar("Painting", len(jobs), "fits") as progress:
            for job in jobs:
                marked.append(self._marked(job))
                progress.update()
        return marked

    def _marked(self, job: Job) -> Job:
        """The job with its paintings among its training rows. Too few controls are each painted several times."""
        canvases, seed = self._canvases(job.train), job.start.schedule.seed
        sources = np.resize(canvases, self.count).astype(int)
        made = [self._painted(row, seed * self.count + at // len(canvases)) for at, row in enumerate(sources)]
        masked = self.cohort.table["image"].iloc[job.train].isin(self.cohort.lesions).to_numpy()
        if made and not masked.any() and not any(where.any() for _, where in made):
            raise InputError(
                "No lesion could be painted into the controls, so the detector has nothing to start from. With "
                "`region any`, the organ must be grey: give a `window` for it, or `lesion_masks`."
            )
        rows, bags = np.r_[job.train, sources], self.numbered(job.train)
        marks = Marks(
            np.r_[bags, np.full(self.count, -1)],
            np.arange(len(rows)) >= len(job.train),
            np.r_[masked, np.ones(self.count, bool)],
            np.stack([self._inside(row) for row in rows]),
            np.array([*map(self._lesion, job.train[masked]), *(where for _, where in made)]),
            self.diseases,
        )
        paintings = len(self.cohort.table) + np.array([place for place, _ in made], int)
        return replace(job, train=np.r_[job.train, paintings], train_labels=self.cohort.labels[rows], marks=marks)
