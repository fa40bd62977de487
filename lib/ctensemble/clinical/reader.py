"""A reader's calls against the model, at the reader's specificity."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ctensemble.clinical.questions import at_level
from ctensemble.predictions import Predictions
from ctensemble.stats.bootstrap import Bootstrap, Estimate, mean_of
from ctensemble.stats.results import Results


def read_cases(results: Results, calls: pd.Series) -> Predictions:
    """The headline's rows that the reader called, with that call in `reader`. One positive call makes a patient's."""
    units = results.headline
    table = units.table.assign(reader=at_level(calls, results.tested.table, units, "max"))
    return replace(units, table=table[table["reader"].notna()])


def against_reader(read: Predictions) -> dict[str, dict[str, Estimate]]:
    """The model's curve is read where it has the reader's specificity, in each draw anew."""
    bootstrap, others = Bootstrap(read.table["group"]), next(name for name in read.classes if name != read.positive)
    theirs = replace(read, table=read.table.assign(predicted=read.table["reader"].map({1: read.positive, 0: others})))
    reader, model = bootstrap.metrics(theirs, read.level), bootstrap.metrics(read, read.level)
    reached = mean_of(
        [
            reader["sensitivity"]._replace(
                values=_sensitivity_at(own, bootstrap.weights(own), reader["specificity"].values)
            )
            for _, own in read.by("repeat")
        ]
    )
    return {
        "the reader": reader,
        "the model, at its own threshold": model,
        "the model, at the reader's specificity": {"sensitivity": reached, "specificity": reader["specificity"]},
        "its gain over the reader there": {"sensitivity": reached - reader["sensitivity"]},
    }


def _sensitivity_at(rows: Predictions, weights: np.ndarray, specificity: np.ndarray) -> np.ndarray:
    scores, is_case = rows.probabilities[:, rows.positive_index], rows.truth == rows.positive_index
    order = np.argsort(-scores)
    ends = np.r_[np.diff(scores[order]) != 0, True]  # tied scores are passed together
    hits, alarms = (
        np.pad((weights * own[:, None])[order].cumsum(0, float)[ends], ((1, 0), (0, 0))) for own in (is_case, ~is_case)
    )
    curves = zip(1 - specificity + 1e-6, (alarms / alarms[-1]).T, (hits / hits[-1]).T, strict=True)
    return np.array([np.interp(*curve) for curve in curves])
