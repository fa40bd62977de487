"""A run's results as tables to read."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ctensemble.ensembles import Fusion
from ctensemble.predictions import Predictions
from ctensemble.protocols import MAIN
from ctensemble.runs.run import Run
from ctensemble.stats.bootstrap import Estimate
from ctensemble.stats.results import Results
from ctensemble.stats.significance import paired_differences
from ctensemble.training.results import Fit

USUAL = ("accuracy", "precision", "sensitivity", "specificity", "f1", "auc")
CLINICAL = ("auc", "sensitivity", "specificity", "balanced_accuracy", "precision", "npv", "pr_auc", "f1", "accuracy")


def score_text(score: Mapping[str, float] | pd.Series) -> str:
    """With a true minus sign, which no spreadsheet takes for the start of a formula."""
    value, low, high = score["value"], score["low"], score["high"]
    bounds = "" if np.isnan(low) else f" ({low:.3f} to {high:.3f})"
    return "" if np.isnan(value) else f"{value:.3f}{bounds}".replace("-", "−")


def interval_text(estimate: Estimate) -> str:
    return score_text(dict(zip(("value", "low", "high"), estimate.interval(), strict=True)))


def wide(
    metrics: pd.DataFrame, names: Sequence[str] = ("accuracy", "auc"), by: Sequence[str] = ("protocol", "model")
) -> pd.DataFrame:
    """Rows of `metrics.csv` with a column for each metric. With few metrics there is room for every interval."""
    rows, names = (
        [],
        [name for name in names if metrics.empty or name in set(metrics["metric"])],
    )  # older runs have fewer
    for key, own in metrics.groupby(list(by), sort=False):
        values = own.set_index("metric")
        cells = {
            name: score_text(values.loc[name])
            if len(names) < 5 or name == "auc" or name == "accuracy" and len(names) < 7
            else values.loc[name, "value"]
            for name in names
        }
        rows.append(dict(zip(by, key, strict=True)) | cells | {"n": int(own["n"].iloc[0])})
    return pd.DataFrame(rows, columns=[*by, *names, "n"])


def scores(
    run: Results,
    models: Sequence[str] | None = None,
    metrics: Sequence[str] = CLINICAL,
    level: str = "",
    experiment: str = MAIN,
) -> pd.DataFrame:
    rows = run.metrics[(run.metrics["level"] == (level or run.level)) & (run.metrics["experiment"] == experiment)]
    return wide(rows[rows["model"].isin(models or rows["model"])], metrics)


def experiments(
    run: Run, names: Sequence[str], models: Sequence[str], metrics: Sequence[str] = ("accuracy", "auc")
) -> pd.DataFrame:
    rows = run.metrics[
        (run.metrics["level"] == run.level) & run.metrics["experiment"].isin(names) & run.metrics["model"].isin(models)
    ]
    return wide(
        rows.sort_values(["protocol", "experiment"], kind="stable"), metrics, ["protocol", "experiment", "model"]
    )


def levels(run: Run) -> pd.DataFrame:
    """The headline model for slices and for patients."""
    rows = run.metrics[(run.metrics["model"] == run.model) & (run.metrics["experiment"] == MAIN)]
    return wide(rows, ["auc", "mean_fold_auc", "balanced_accuracy", "brier"], ["protocol", "level"])


def _main_folds(run: Run) -> pd.DataFrame:
    return run.folds[run.folds["experiment"] == MAIN]


def by_class(run: Run, models: Sequence[str]) -> pd.DataFrame:
    rows = _main_folds(run)
    return (
        rows[rows["model"].isin(models)]
        .groupby(["protocol", "model", "class"], sort=False)[list(USUAL)]
        .mean()
        .reset_index()
    )


def by_fold(run: Run) -> pd.DataFrame:
    """The headline model in each fold, as the mean over the classes, then each protocol's mean and spread."""
    rows = _main_folds(run)
    folds = rows[rows["model"] == run.model].groupby(["protocol", "fold"])[list(USUAL)].mean()
    means, spreads = folds.groupby("protocol").mean(), folds.groupby("protocol").std(ddof=0)
    summary = means.map("{:.3f}".format) + " ± " + spreads.map("{:.3f}".format)
    table = pd.concat([folds.map("{:.3f}".format).reset_index(), summary.assign(fold="mean").reset_index()])
    return table.sort_values("protocol", kind="stable")


def gains(run: Run, pairs: Sequence[tuple[str, str | tuple[str, ...]]], level: str = "") -> pd.DataFrame:
    """Paired differences under each protocol. Against several models, the difference from their mean score."""
    return paired(run.predictions.select(role="test", experiment=MAIN), pairs, level or run.level)


def paired(tested: Predictions, pairs: Sequence[tuple[str, str | tuple[str, ...]]], level: str) -> pd.DataFrame:
    table = paired_differences(tested, pairs, level)
    for gain in "accuracy gain", "auc gain":
        bounds = {"value": table[gain], "low": table.pop(f"{gain} low"), "high": table.pop(f"{gain} high")}
        table[gain] = [score_text(row) for row in pd.DataFrame(bounds).to_dict("records")]
    return table


def networks(run: Run) -> pd.DataFrame:
    """Each network's size, and its cost and best epoch as means over the folds."""
    fits: dict[str, dict[str, list[Fit]]] = {}
    for (fold, model), part in run.predictions.parts.items():
        if isinstance(part, Fit) and fold.experiment == MAIN:
            fits.setdefault(model, {}).setdefault(fold.protocol, []).append(part)
    rows = []
    for model, by_protocol in fits.items():
        first = next(iter(by_protocol.values()))[0]
        total, trained = first.network.parameters
        row = {"model": model, "px": first.network.size, "parameters": total, "trained": trained}
        for protocol, own in by_protocol.items():
            seconds, epochs = np.mean([fit.seconds for fit in own]), first.schedule["epochs"]
            kept = f"{np.mean([fit.best_epoch for fit in own]):.1f} of {epochs}" if first.history else ""
            rows.append(
                row
                | {
                    "protocol": protocol,
                    "seconds for a fit": f"{seconds:.1f}",
                    "seconds for an epoch": f"{seconds / np.mean([len(fit.history) or 1 for fit in own]):.1f}",
                    "epoch kept": kept,
                }
            )
    return pd.DataFrame(rows)


def ensemble_weights(predictions: Predictions, models: Sequence[str], experiment: str = MAIN) -> pd.DataFrame:
    """Each member's weight in each of these ensembles, in each fold."""
    rows = [
        {"protocol": fold.protocol, "fold": fold.fold, "model": model} | part.weights
        for (fold, model), part in predictions.parts.items()
        if model in models and fold.experiment == experiment and isinstance(part, Fusion)
    ]
    return pd.DataFrame(rows).sort_values(["protocol", "fold"], kind="stable")
