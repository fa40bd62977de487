"""The mean of the headline's folds on a cohort."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.ensembles import Fusion
from ctensemble.predictions import Fold
from ctensemble.runs.run import Run
from ctensemble.training.apply import apply_fits
from ctensemble.training.features import split_outputs


@dataclass(frozen=True, eq=False)
class Prediction:
    folder: Path
    slices: pd.DataFrame  # predictions.csv
    patients: pd.DataFrame
    metrics: pd.DataFrame  # empty without labels


def score_cohort(run: Run, cohort: Cohort) -> np.ndarray:
    """Probabilities shaped (fold, row, class). A network with no say in a fold is not run for it."""
    classes, parts = len(run.predictions.classes), run.predictions.parts
    fits = [fit for fold in run.headline_folds for fit, weight in run.networks(fold).values() if weight > 0]
    chunks = defaultdict(list)
    for fit, outputs in apply_fits(fits, classes, len(cohort.table), cohort.images):
        chunks[fit].append(outputs)
    outputs_of = {fit: split_outputs(fit.member, classes, np.concatenate(own)) for fit, own in chunks.items()}

    def probabilities(fold: Fold, model: str) -> np.ndarray:
        part = parts[fold, model]
        if not isinstance(part, Fusion):
            return outputs_of[part][0][:, 0] if part in outputs_of else np.zeros((len(cohort.table), classes))
        if part.inputs.ndim == 2:
            return part.estimator.predict_proba(np.hstack([outputs_of[parts[fold, name]][1] for name in part.members]))
        return part.estimator.predict_proba(np.stack([probabilities(fold, name) for name in part.members], axis=1))

    return np.stack([probabilities(fold, run.model) for fold in run.headline_folds])
