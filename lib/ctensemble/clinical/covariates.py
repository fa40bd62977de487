"""Do the images add anything? The covariates alone, the images alone, and both, on the same folds."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ctensemble.calls import Aim, called, logs
from ctensemble.clinical.questions import UNKNOWN, Questions, at_level
from ctensemble.decisions.calibration import cutoffs, regress, weighted_to
from ctensemble.predictions import Predictions, scored

MODELS = COVARIATES, IMAGES, BOTH = "covariates alone", "images alone", "both"
PULL = 4.0  # towards adding the two logits as they are: a prior of 1 ± 0.5 on each one's slope


def with_covariates(
    headline: Predictions, labels: pd.Series, level: str, questions: Questions, aim: Aim
) -> Predictions:
    """The three models' test rows. `headline` has the calibrated rows of every role, and `labels` are by image.

    The covariates get a logistic regression on the whole training part. The two models' logits are then weighed on
    the rows that the networks did not train on.
    """
    tables = []
    for fold, rows in headline.folds():
        listed = headline.splits.merge(pd.DataFrame([fold._asdict()]))
        training = listed[(listed["role"] != "test") & listed["image"].isin(labels.index)]
        training = training.assign(role="train", model="", label=training["image"].map(labels))
        blank = np.zeros((len(training), len(rows.classes)))
        known, units = replace(rows, table=scored(training, blank, rows.classes), pooled={}).at(level), rows.at(level)
        design = _design(questions, listed, replace(units, table=pd.concat([known.table, units.table])))
        model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), LogisticRegression())
        alone = model.fit(design[: len(known.table)], known.truth).predict_proba(design[len(known.table) :])

        shares, truth = np.bincount(known.truth) / len(known.truth), units.truth
        test = (units.table["role"] == "test").to_numpy()
        evidence = np.stack([logs(one) - logs(shares) for one in (alone, units.probabilities)], axis=2)
        summed, targets = logs(shares) + evidence.sum(2), np.eye(len(shares))[truth[~test]]
        slopes, biases = regress(evidence[~test], summed[~test], targets, weighted_to(truth[~test], shares), PULL)
        tables.append(units.table[test].assign(model=IMAGES))
        for name, found in (COVARIATES, alone), (BOTH, softmax(summed + evidence @ slopes + biases, axis=1)):
            limits = cutoffs(found[~test], truth[~test], shares, aim, rows.positive_index)
            calls = called(found[test], limits, rows.positive_index)
            tables.append(scored(units.table[test].assign(model=name), found[test], rows.classes, calls))
    table = pd.concat(tables).sort_values("model", key=lambda names: names.map(MODELS.index), kind="stable")
    return Predictions(table.reset_index(drop=True), headline.classes, headline.positive, level=level)


def _design(questions: Questions, slices: pd.DataFrame, units: Predictions) -> np.ndarray:
    """Numbers as they are, with a mark where one is missing; a column for each category."""
    columns = []
    for column in questions.covariates.values():
        values = at_level(column, slices, units)
        columns += [values, values.isna()] if column.dtype == float else [pd.get_dummies(values.fillna(UNKNOWN))]
    return np.column_stack(columns).astype(float)
