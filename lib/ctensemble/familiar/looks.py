"""What a run's training slices look like, as means and covariances, and warnings for pictures that are unlike them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.covariance import ledoit_wolf

from ctensemble.data.cohort import Cohort
from ctensemble.familiar.recognition import has_content, has_id
from ctensemble.familiar.traits import traits_of
from ctensemble.stats.bootstrap import effective

MOST = 3000  # slices to learn from
PARTS, FEWEST_VALIDATING = 5, 10
PASSING = 0.98  # of the validation slices stay within the limit
FEWEST_IN_A_BATCH, DOUBTED_SHARE = 5, 0.3
BLANK = "blank picture"
UNLIKE = "unlike the training slices, so perhaps not CT, a negative, another part of the body or another window"
BATCH = (
    "These scans as a whole are unlike the training data: {why}. Under such a shift, a model may call nearly everyone "
    "one class. Check it on labelled scans from this site, and set its threshold on them with --local."
)


@dataclass(frozen=True)
class Looks:
    """`models/looks.json`. It holds no slice, and no number of any one slice."""

    slices: dict  # the traits' `mean` and `whitening`, and the `limit` of a slice's distance
    batch: dict  # the same for a batch's mean, with the patients' `spread`


def _gaussian(values: np.ndarray) -> dict[str, np.ndarray]:
    mean, scale = values.mean(0), values.std(0) + 0.01
    spread, axes = np.linalg.eigh(ledoit_wolf((values - mean) / scale)[0])
    return {"mean": mean, "whitening": axes / np.sqrt(spread.clip(0) + 0.02) / scale[:, None]}


def _whitened(values: np.ndarray, model: dict) -> np.ndarray:
    return (values - model["mean"]) @ np.asarray(model["whitening"])


def _distance(values: np.ndarray, model: dict) -> np.ndarray:
    return np.linalg.norm(_whitened(values, model), axis=1)


def _saved(model: dict[str, np.ndarray], **more: float) -> dict:
    return {name: np.asarray(values, float).round(5).tolist() for name, values in model.items()} | more


def learn_looks(cohort: Cohort, rows: np.ndarray, validation: pd.Series) -> Looks:
    """From the slices that a run trained or validated on. Each of `validation` is measured by other groups' slices."""
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST])
    found, table = traits_of(cohort, rows), cohort.table.iloc[rows]
    group, judged = pd.factorize(table["group"])[0], table["image"].isin(validation).to_numpy()
    part = group % PARTS
    distances = np.zeros(len(rows))
    for one in np.unique(part):
        distances[part == one] = _distance(found[part == one], _gaussian(found[part != one]))
    judged = judged | (effective(group[judged]) < FEWEST_VALIDATING)  # the other rows were measured in the same way
    few = 1 + 2 / effective(group[judged])  # a few patients do not show how much others may differ
    limit = few * float(np.quantile(distances[judged], PASSING))
    return Looks(_saved(_gaussian(found), limit=limit), _learn_batch(found, table, part))


def _learn_batch(values: np.ndarray, table: pd.DataFrame, part: np.ndarray) -> dict:
    """How far one patient's mean lies from the others'. A batch may have any mix of the classes and known sites."""
    strata = (table["site"] + "\n" + table["label"]).to_numpy()

    def fitted(rows: np.ndarray) -> dict[str, np.ndarray]:
        model = _gaussian(values[rows])
        centres = pd.DataFrame(_whitened(values[rows], model)).groupby(strata[rows]).mean().to_numpy()
        allowed = np.linalg.svd(centres, full_matrices=False)[2][: min(len(centres) - 1, values.shape[1] // 3)]
        return model | {"whitening": model["whitening"] - model["whitening"] @ allowed.T @ allowed}

    whitened = np.zeros(values.shape)
    for one in np.unique(part):
        whitened[part == one] = _whitened(values[part == one], fitted(part != one))
    squares = (pd.DataFrame(whitened).groupby(table["patient"].to_numpy()).mean() ** 2).sum(axis=1)
    facts = {"spread": float(squares.mean()), "patients": len(squares), "slices_each": len(table) / len(squares)}
    return _saved(fitted(np.ones(len(values), bool)), **facts)


def warnings_for(cohort: Cohort, looks: Looks | None) -> tuple[pd.Series, str]:
    """For each slice, and for the batch as a whole: why its scores are not to be trusted, or nothing."""
    warnings = pd.Series(np.where(has_content(cohort.thumbnails), "", BLANK))
    if looks is None:
        return warnings, ""
    found = traits_of(cohort, np.arange(len(warnings)))
    warnings = warnings.mask((warnings == "") & (_distance(found, looks.slices) > looks.slices["limit"]), UNLIKE)
    return warnings, _batch_warning(found, cohort.table, warnings, looks.batch)


def _batch_warning(found: np.ndarray, table: pd.DataFrame, warnings: pd.Series, batch: dict) -> str:
    known = has_id(table)
    patients = table["patient"][known].nunique() + (~known).sum() / batch["slices_each"]
    if patients >= FEWEST_IN_A_BATCH and (share := (warnings != "").mean()) > DOUBTED_SHARE:
        return BATCH.format(why=f"{share:.0%} of their slices have a warning")
    whitened = pd.DataFrame(_whitened(found, batch))
    each = whitened.groupby(table["patient"].where(known, table["image"]).to_numpy()).mean()
    by_chance = batch["spread"] * (1 / patients + 1 / batch["patients"])
    if patients >= 2 and (square := float((each.mean() ** 2).sum())) > 3 * by_chance + 0.02 * batch["spread"]:
        return BATCH.format(
            why=f"their mean lies {np.sqrt(square / by_chance):.1f} times as far off as chance would put it"
        )
    return ""
