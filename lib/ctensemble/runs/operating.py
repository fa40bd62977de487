"""A run's calls on new scans: the mean of its folds, at its own thresholds or at others."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ctensemble.calls import Aim, Decision, called, cutoffs_at
from ctensemble.data.cohort import Cohort
from ctensemble.dealing import groups_in_rarest_class
from ctensemble.decisions.calibration import FEWEST
from ctensemble.decisions.choosing import call_for
from ctensemble.errors import InputError
from ctensemble.predictions import Predictions, scored, units_of
from ctensemble.runs.run import Run

Cutoffs = dict[str, list[float] | None]  # for `image` and `patient`; None calls the most probable class


def pooled_by_fold(run: Run, each: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """From `each` fold's probabilities, which it pools in its own way. Shaped (fold, unit, class)."""
    decisions = (run.decisions.get(fold, Decision()) for fold in run.headline_folds)
    return np.stack([decision.pooled(own, unit, run.diseases) for decision, own in zip(decisions, each, strict=True)])


def mean_of_folds(run: Run, cohort: Cohort, each: np.ndarray, protocol: pd.Series | str) -> Predictions:
    classes = run.predictions.classes
    rows = cohort.table[["image", "patient", "group", "label"]]
    rows = rows.assign(protocol=protocol, experiment="main", repeat=1, fold=1, role="test", model=run.model)
    slices, pooled = Predictions(scored(rows, each.mean(0), classes), classes, run.predictions.positive), {}
    for level in slices.levels[1:]:
        units, unit = units_of(slices, level)
        pooled[level] = scored(units, pooled_by_fold(run, each, unit).mean(0), classes)
    return replace(slices, pooled=pooled)


def with_calls(predictions: Predictions, cutoffs: Cutoffs) -> Predictions:
    def calls(rows: pd.DataFrame) -> pd.DataFrame:
        found, own = rows[predictions.columns].to_numpy(), cutoffs["image" if "image" in rows else "patient"]
        return scored(rows, found, predictions.classes, called(found, own, predictions.positive_index))

    return predictions.mapped(calls)


def cutoffs_from(labelled: Predictions, aim: Aim) -> Cutoffs:
    """Set again on rows that the model did not train on. The probabilities stay as they are."""
    found: Cutoffs = {}
    for level in "image", "patient":
        rows = labelled.at(level)
        if (fewest := groups_in_rarest_class(rows.table, rows.classes)) >= FEWEST:
            shares, groups = np.bincount(rows.truth) / len(rows.table), pd.factorize(rows.table["group"])[0]
            found[level] = call_for(
                rows.probabilities, rows.truth, groups, shares, aim, rows.positive_index
            ).raw_cutoffs
        elif level == "image":
            raise InputError(
                f"Setting a threshold needs {FEWEST} labelled patients of each class who were not in the training "
                f"data, and better 20. One class has {fewest}."
            )
    return {"patient": found["image"]} | found


def given_cutoffs(threshold: float, positive: int | None, level: str) -> Cutoffs:
    """For patients, and for slices too where they are the headline's `level`."""
    if positive is None:
        raise InputError("`threshold` needs two classes, one of them positive.")
    if not 0 <= threshold <= 1:
        raise InputError(f"`threshold` is a probability, from 0 to 1; not '{threshold}'.")
    return dict.fromkeys([level, "patient"], cutoffs_at(threshold, positive))
