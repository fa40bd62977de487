"""A detector's maps: where each slice's lesions are, and how well that agrees with masks."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import expit

from ctensemble.data.cohort import Cohort
from ctensemble.models.heat import SIZE
from ctensemble.predictions import Fold
from ctensemble.runs.run import Run
from ctensemble.training.results import Fit


def stretched(one: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.asarray(Image.fromarray(one.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC))


def shown(maps: np.ndarray) -> np.ndarray:
    """Log odds as heat from 0 to 1. Unlike Grad-CAM's, it is not scaled to its peak, so a clear slice stays dark."""
    return expit(np.stack([stretched(one, SIZE, SIZE) for one in maps]))


def mean_map(run: Run, fold: Fold, maps_of: Callable[[Fit], np.ndarray]) -> np.ndarray:
    """The networks' maps, each by its say, on the finest of their grids."""
    networks = [(fit, say) for fit, say in run.networks(fold).values() if say > 0]
    grid = max(tuple(fit.network.grid) for fit, _ in networks)
    total = sum(say * np.stack([stretched(one, *grid) for one in maps_of(fit)]) for fit, say in networks)
    return np.asarray(total, np.float16)


@lru_cache(maxsize=1)  # a report asks three times
def tested_maps(run: Run) -> tuple[pd.DataFrame, np.ndarray]:
    """The first repeat's test slices, and each one's map from the fold that tested it."""
    tables, maps = [], []
    for fold, rows in run.tested.select(model=run.model, repeat=1).folds():
        tables.append(table := rows.table)
        maps.append(mean_map(run, fold, lambda fit, own=table: np.stack([fit.maps[image] for image in own["image"]])))  # type: ignore[misc]
    return pd.concat(tables, ignore_index=True), np.concatenate(maps)


def peaks(cohort: Cohort, images: Iterable[str], maps: np.ndarray) -> pd.DataFrame:
    """`peaks.csv`: the middle of each slice's strongest patch, in the pixels of the whole slice."""
    rows, found = cohort.rows(list(images)), []
    for row, one in zip(rows, maps, strict=True):
        cell = np.unravel_index(one.argmax(), one.shape)
        spans = zip(cohort.box(row), cell, one.shape, strict=True)
        y, x = (int(span.start + (at + 0.5) / cells * (span.stop - span.start)) for span, at, cells in spans)
        found.append((x, y, round(float(one.max()), 2)))
    names = cohort.table[["image", "patient"]].iloc[rows].reset_index(drop=True)
    return names.join(pd.DataFrame(found, columns=["x", "y", "log_odds"]))


def agreement(cohort: Cohort, row: int, heat: np.ndarray) -> tuple[bool, float]:
    """Whether the peak lies in a lesion, and Dice above half the peak. What the crop cut off counts as missed."""
    truth, box = cohort.lesion(row), cohort.box(row)
    whole = np.full(truth.shape, -np.inf, np.float32)
    whole[box] = stretched(heat, *whole[box].shape)
    found = whole > whole.max() / 2
    return bool(truth.flat[whole.argmax()]), 2 * (found & truth).sum() / (found.sum() + truth.sum())
