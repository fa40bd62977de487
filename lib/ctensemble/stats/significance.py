"""Whether one model is really better than another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar as mcnemar_table
from statsmodels.stats.multitest import multipletests

from ctensemble.predictions import Predictions
from ctensemble.stats.bootstrap import Bootstrap, Estimate, mean_of

FEWEST_FOR_DELONG = 5  # of each class: its variance is itself an estimate


def delong(is_class: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The p-value for two equal AUCs, from the variance of each case's share of wins."""
    cases, controls = is_class.sum(), (~is_class).sum()
    if min(cases, controls) < FEWEST_FOR_DELONG:
        return np.nan

    def placements(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ranks = stats.rankdata(scores)
        beaten = ranks[is_class] - stats.rankdata(scores[is_class])
        beating = ranks[~is_class] - stats.rankdata(scores[~is_class])
        return beaten / controls, 1 - beating / cases

    of_cases, of_controls = (one - other for one, other in zip(placements(first), placements(second), strict=True))
    variance = of_cases.var(ddof=1) / cases + of_controls.var(ddof=1) / controls
    if variance < 1e-12:
        return 1.0 if abs(of_cases.mean()) < 1e-9 else np.nan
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


def right_calls(tested: Predictions, models: Sequence[str], level: str) -> np.ndarray:
    """Whether each model calls each image or patient rightly, in most repeats. Shaped (model, row)."""
    rows = tested.select(model=list(models)).at(level).table
    right = (rows["predicted"] == rows["label"]).groupby([rows["model"], rows[level]]).mean().unstack()
    return right.loc[list(models)].to_numpy() > 0.5


def paired_differences(
    tested: Predictions, pairs: Sequence[tuple[str, str | tuple[str, ...]]], level: str
) -> pd.DataFrame:
    """For each protocol and pair, the first's gain with its interval and its tests, all at one level.

    McNemar's and DeLong's tests need independent rows. Where a patient has several, the bootstrap gives the p-values.
    Against a tuple of models, the gain is over the mean of their scores, which has an interval but no test.
    """
    rows = []
    for protocol, own in tested.by("protocol"):
        bootstrap, units = Bootstrap(own.table["group"]), own.at(level)
        independent = units.table[level].nunique() == units.table["patient"].nunique()
        values = {model: bootstrap.metrics(rows, level) for model, rows in units.by("model")}
        for model, other in pairs:
            others, against = ([other], other) if isinstance(other, str) else (other, "members' average")
            row: dict = {"protocol": protocol, "level": level, "model": model, "against": against}
            gains = {
                metric: values[model][metric] - mean_of([values[name][metric] for name in others])
                for metric in ("accuracy", "auc")
            }
            for metric, gain in gains.items():
                row |= zip((f"{metric} gain{end}" for end in ("", " low", " high")), gain.interval(), strict=True)
            if isinstance(other, str) and independent:
                row |= _classic_tests(units, model, other, level)
            elif isinstance(other, str):
                row |= {f"p {metric}, bootstrap": _drawn_p(gain) for metric, gain in gains.items()}
            rows.append(row)
    return corrected(rows)


def _drawn_p(gain: Estimate) -> float:
    """The least level at which the interval would exclude zero."""
    if np.isnan(gain.values[0]):
        return np.nan
    worst, best = gain.bounds()
    return min(1.0, 2 * (1 + min((worst <= 0).sum(), (best >= 0).sum())) / (1 + len(worst)))


def _classic_tests(tested: Predictions, model: str, other: str, level: str) -> dict[str, float]:
    truth, probabilities = one_row_each(tested, [model, other], level)
    tests = {"p McNemar": mcnemar(*right_calls(tested, [model, other], level))}
    for index, label in enumerate(tested.classes):
        if tested.positive in (label, None):
            name = "p DeLong" if tested.positive else f"p DeLong, {label}"
            tests[name] = delong(truth == index, *probabilities[..., index].T)
    return tests


def slice_mcnemar(tested: Predictions, model: str, others: Sequence[str]) -> pd.DataFrame:
    """The papers' own test. It treats a patient's slices as independent, so its p-values are too small."""
    ours, *theirs = right_calls(tested, [model, *others], "image")
    rows = [
        {"against": name, f"only {model} right": (ours & ~right).sum(), "only it right": (right & ~ours).sum()}
        | {"p McNemar": mcnemar(ours, right)}
        for name, right in zip(others, theirs, strict=True)
    ]
    return corrected(rows)
