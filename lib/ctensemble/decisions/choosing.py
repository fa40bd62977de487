"""From raw predictions to calibrated ones, with calls for slices, scans and patients."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ctensemble.calls import Aim, Call, Decision, called, pool
from ctensemble.decisions.calibration import calibrate, cutoffs, fewest_groups, weighted_to
from ctensemble.predictions import Fold, Predictions, scored, units_of
from ctensemble.protocols import FOLD, as_published

FEWEST_FOR_POOLING = 5  # groups of each class
MARGIN = 1.0  # in log likelihood: what another pooling must gain over the usual one
FOR_SLICES = ("mean", "top quarter", "top tenth", "highest")
# Never the mean, which may suit its cohort and would miss a small lesion in a new volume. The usual one comes first:
# where patients have few slices, the highest would only count them.
FOR_DETECTORS = ("top tenth, or three", "highest")

Prevalence = dict[str, list[float]]  # the classes' shares at each level


def prevalences(predictions: Predictions, labels: pd.Series) -> dict[Fold, Prevalence]:
    """Of each training part whose protocol decides. `labels` are by image, with no augmented copy among them."""
    splits, found = predictions.splits, {}
    rows = splits[(splits["role"] != "test") & splits["image"].isin(labels.index)]
    for key, own in rows.assign(label=rows["image"].map(labels)).groupby(FOLD, sort=False):
        if not as_published(key[0]):
            slices = replace(predictions, table=own)
            levels = {"image": slices.truth, "patient": slices.truth_of(pd.factorize(own["patient"])[0])}
            found[Fold(*key)] = {
                level: (np.bincount(truth, minlength=len(slices.classes)) / len(truth)).tolist()
                for level, truth in levels.items()
            }
    return found


def usual_pooling(truth: np.ndarray, patient: np.ndarray, patient_truth: np.ndarray) -> str:
    """Where slices have labels of their own, a few of them make the patient positive."""
    return "top tenth" if (truth != patient_truth[patient]).any() else "mean"


def choose(rows: Predictions, prevalence: Prevalence, aim: Aim, detects: bool = False) -> Decision:
    """One model's decision, from rows of one training part that it did not train on."""
    truth, positive = rows.truth, rows.positive_index
    patient, group = pd.factorize(rows.table["patient"])[0], pd.factorize(rows.table["group"])[0]
    of_images, candidates = np.array(prevalence["image"]), FOR_DETECTORS if detects else FOR_SLICES
    even = np.full(len(of_images), 1 / len(of_images))  # neutral for a model that weighs its classes
    image = call_for(rows.probabilities, truth, group, of_images, aim, positive, [of_images, even])
    if np.bincount(patient).max() == 1 and prevalence["image"] == prevalence["patient"]:
        return Decision(image, replace(image, slope=1.0, biases=None), candidates[0], prevalence)

    slices, labels, shares = (
        image.calibrated(rows.probabilities),
        rows.truth_of(patient),
        np.array(prevalence["patient"]),
    )
    group = group[np.unique(patient, return_index=True)[1]]
    usual = candidates[0] if detects else usual_pooling(truth, patient, labels)

    def tried(pooling: str) -> tuple[float, str, Call]:
        pooled = pool(slices, patient, pooling, rows.diseases)
        call = call_for(pooled, labels, group, shares, aim, positive, [of_images] * (pooling == usual == "mean"))
        stated = call.calibrated(pooled)[np.arange(len(labels)), labels]
        return -weighted_to(labels, shares) @ np.log(stated + 1e-12) - MARGIN * (pooling == usual), pooling, call

    free = fewest_groups(labels, group, len(shares)) >= FEWEST_FOR_POOLING
    _, pooling, call = min(map(tried, candidates if free else [usual]))
    return Decision(image, call, pooling, prevalence)


def call_for(
    probabilities: np.ndarray,
    truth: np.ndarray,
    group: np.ndarray,
    shares: np.ndarray,
    aim: Aim,
    positive: int | None,
    neutral: Sequence[np.ndarray] = (),
) -> Call:
    if not fewest_groups(truth, group, len(shares)):  # as when every patient has some diseased slice
        return Call()
    call = calibrate(probabilities, truth, group, shares, neutral)
    return replace(call, cutoffs=cutoffs(call.calibrated(probabilities), truth, shares, aim, positive))


def decide(
    predictions: Predictions, prevalence: Mapping[Fold, Prevalence], aim: Aim
) -> tuple[Predictions, dict[tuple[Fold, str], Decision]]:
    """Each model's decision in each of these folds, applied to its rows. Other folds stay as they are."""
    raw = predictions.raw or predictions
    decisions = {
        (fold, key[-1]): choose(rows, prevalence[fold], aim, raw.detects(fold, key[-1]))
        for key, rows in raw.with_crossed().select(role=["validation", "train"]).by(*FOLD, "model")
        if (fold := Fold(*key[:-1])) in prevalence
    }
    return applied(raw, decisions), decisions


def applied(raw: Predictions, decisions: Mapping[tuple[Fold, str], Decision]) -> Predictions:
    table, positive, pooled = raw.table.reset_index(drop=True), raw.positive_index, {}
    own = {
        (Fold(*key[:-1]), key[-1]): rows for key, rows in table.groupby([*FOLD, "model"], sort=False).indices.items()
    }
    slices = raw.probabilities.copy()
    calls = slices.argmax(1)
    for key, decision in decisions.items():
        slices[own[key]] = decision.image.calibrated(slices[own[key]]).round(8)
        calls[own[key]] = called(slices[own[key]], decision.image.cutoffs, positive)
    for level in raw.levels[1:] if decisions else ():
        units, unit = units_of(raw, level)
        found, verdicts = np.full((len(units), len(raw.classes)), np.nan), np.zeros(len(units), int)
        for key, decision in decisions.items():
            places, numbered = np.unique(unit[own[key]], return_inverse=True)
            found[places] = decision.pooled(slices[own[key]], numbered, raw.diseases)
            verdicts[places] = called(found[places], decision.patient.cutoffs, positive)
        pooled[level] = scored(units, found, raw.classes, verdicts)[~np.isnan(found[:, 0])]
    return replace(raw, table=scored(table, slices, raw.classes, calls), pooled=pooled, raw=raw, crossed=table[:0])
