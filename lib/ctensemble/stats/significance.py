"""Whether one model is really better than another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar as mcnemar_table
from statsmodels.stats.multitest import multipletests

from ctensemble.predictions import Predictions
from ctensemble.stats.bootstrap import Bootstrap, interval


def delong(is_class: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The p-value for two equal AUCs, from the variance of each case's share of wins."""
    cases, controls = is_class.sum(), (~is_class).sum()
    if min(cases, controls) < 2:
        return np.nan

    def placements(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ranks = stats.rankdata(scores)
        beaten = ranks[is_class] - stats.rankdata(scores[is_class])
        beating = ranks[~is_class] - stats.rankdata(scores[~is_class])
        return beaten / controls, 1 - beating / cases

    of_cases, of_controls = (one - other for one, other in zip(placements(first), placements(second), strict=True))
    variance = of_cases.var(ddof=1) / cases + of_controls.var(ddof=1) / controls
    if not variance:
        return float(of_cases.mean() == 0)
    return float(2 * stats.norm.sf(abs(of_cases.mean()) / np.sqrt(variance)))


def mcnemar(first_right: np.ndarray, second_right: np.ndarray) -> float:
    return float(
        mcnemar_table(np.bincount(2 * first_right + second_right, minlength=4).reshape(2, 2), exact=True).pvalue
    )


def holm(p_values: pd.DataFrame) -> pd.DataFrame:
    """Holm's correction over every test in one table."""
    values = p_values.to_numpy(float, copy=True)
    known = np.isfinite(values)
    if known.any():
        values[known] = multipletests(values[known], method="holm")[1]
    return pd.DataFrame(values, p_values.index, p_values.columns)


def corrected(rows: list[dict]) -> pd.DataFrame:
    """A table, with Holm's correction over all its columns whose names begin with `p `."""
    table = pd.DataFrame(rows)
    tests = [column for column in table if column.startswith("p ")]
    return table.assign(**holm(table[tests]))


def one_row_each(tested: Predictions, models: Sequence[str], level: str) -> tuple[np.ndarray, np.ndarray]:
    """The truth and each model's probabilities, with one row for each image or patient: repeats are averaged."""
    keys = ["model", level]
    rows = tested.select(model=list(models)).at(level).table
    means, labels = rows.groupby(keys)[tested.columns].mean(), rows.groupby(level)["label"].first()
    stacked = np.stack([means.loc[model].loc[labels.index].to_numpy() for model in models], axis=1)
    return pd.Index(tested.classes).get_indexer(labels), stacked


def paired_differences(
    tested: Predictions, pairs: Sequence[tuple[str, str | tuple[str, ...]]], level: str
) -> pd.DataFrame:
    """For each protocol and pair, the first's gain with its interval, and tests on one row for each patient.

    Against a tuple of models, the gain is over the mean of their scores, which has an interval but no such test.
    """
    rows = []
    for protocol, own in tested.by("protocol"):
        bootstrap = Bootstrap(own.table["group"])
        values = {model: bootstrap.metrics(rows, level) for model, rows in own.by("model")}
        for model, other in pairs:
            others = [other] if isinstance(other, str) else other
            row: dict = {
                "protocol": protocol,
                "model": model,
                "against": other if isinstance(other, str) else "members' average",
            }
            for metric in "accuracy", "auc":
                gain = values[model][metric] - np.mean([values[name][metric] for name in others], axis=0)
                row |= zip((f"{metric} gain{end}" for end in ("", " low", " high")), interval(gain), strict=True)
            rows.append(row | (_patient_tests(own, model, other) if isinstance(other, str) else {}))
    return corrected(rows)


def _patient_tests(tested: Predictions, model: str, other: str) -> dict[str, float]:
    truth, probabilities = one_row_each(tested, [model, other], "patient")
    tests = {"p McNemar": mcnemar(*(probabilities.argmax(2) == truth[:, None]).T)}
    for index, label in enumerate(tested.classes):
        if tested.positive in (label, None):
            name = "p DeLong" if tested.positive else f"p DeLong, {label}"
            tests[name] = delong(truth == index, *probabilities[..., index].T)
    return tests


def slice_mcnemar(tested: Predictions, model: str, others: Sequence[str]) -> pd.DataFrame:
    """The papers' own test. It treats a patient's slices as independent, so its p-values are too small."""
    truth, probabilities = one_row_each(tested, [model, *others], "image")
    ours, *theirs = (probabilities.argmax(2) == truth[:, None]).T
    rows = [
        {"against": name, f"only {model} right": (ours & ~right).sum(), "only it right": (right & ~ours).sum()}
        | {"p McNemar": mcnemar(ours, right)}
        for name, right in zip(others, theirs, strict=True)
    ]
    return corrected(rows)
