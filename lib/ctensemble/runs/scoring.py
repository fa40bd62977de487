"""A run's models on pictures: the folds' probabilities, and heat maps."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctensemble.calls import Decision
from ctensemble.data.cohort import Cohort
from ctensemble.data.images import Images
from ctensemble.ensembles import Fusion
from ctensemble.models import heat
from ctensemble.models.device import device
from ctensemble.predictions import Fold
from ctensemble.runs.evidence import mean_map, shown
from ctensemble.runs.models import needed_parts
from ctensemble.runs.run import Run
from ctensemble.storage import cache
from ctensemble.storage.arrays import cached_array
from ctensemble.storage.files import code_digest, digest
from ctensemble.training.cross import evidence_in, split_outputs
from ctensemble.training.job import environment
from ctensemble.training.results import Fit
from ctensemble.training.runner import apply_fits

DETECTOR = "The detector's map"
NO_GRADIENTS = "Grad-CAM and saliency maps are missing: tf-keras-vis needs the TensorFlow backend."


class Scores(NamedTuple):
    probabilities: dict[str, np.ndarray]  # by model, shaped (fold, row, class); the headline's are calibrated
    maps: np.ndarray | None  # a detector's log odds, shaped (fold, row, patch row, patch column)


def score_images(run: Run, count: int, images_at: Callable[[int], Images], others: Sequence[str] = ()) -> Scores:
    """The headline, and any `others`. A network with no say in a fold is not run for it."""
    folds, models, parts = run.headline_folds, [run.model, *others], run.predictions.parts
    networks = (pair for fold in folds for model in models for pair in run.networks(fold, model).values())
    fits, classes = {fit.path: fit for fit, say in networks if say > 0}, len(run.predictions.classes)
    with_features = any(
        getattr(part, "reads_features", False)
        for model in models
        for part in needed_parts(parts, folds, model).values()
    )
    heads, features, maps = (defaultdict[Path, list[np.ndarray]](list) for _ in range(3))
    for fit, outputs in apply_fits(list(fits.values()), count, images_at):
        own = split_outputs(fit.network, classes, outputs)
        heads[fit.path].append(own[0])
        features[fit.path] += [own[1].copy()] * with_features
        if fit.network.evidence:
            maps[fit.path].append(evidence_in(fit.network, classes, outputs, run.diseases))

    def probabilities(fold: Fold, model: str) -> np.ndarray:
        part = parts[fold, model]
        if not isinstance(part, Fusion):
            return np.concatenate(heads[part.path])[:, part.head] if part.path in fits else np.zeros((count, classes))
        if part.reads_features:
            joined = np.hstack([np.concatenate(features[parts[fold, one].path]) for one in part.members])
            return part.probabilities(joined, classes)
        return part.probabilities(np.stack([probabilities(fold, name) for name in part.members], axis=1), classes)

    found = {model: np.stack([probabilities(fold, model) for fold in folds]) for model in models}
    for fold, own in zip(folds, found[run.model], strict=True):
        own[:] = run.decisions.get(fold, Decision()).image.calibrated(own)
    if not run.detects:
        return Scores(found, None)
    return Scores(found, np.stack([mean_map(run, fold, lambda fit: np.concatenate(maps[fit.path])) for fold in folds]))


def score_cohort(run: Run, cohort: Cohort) -> np.ndarray:
    """Calibrated probabilities, shaped (fold, row, class)."""
    return score_images(run, len(cohort.table), cohort.images).probabilities[run.model]


@lru_cache(maxsize=8)
def _explainer(fit: Fit) -> heat.Explainer:
    return heat.Explainer(fit.network, fit.frozen_weights() | fit.weights())


def ensemble_maps(
    run: Run, fold: Fold, cohort: Cohort, rows: np.ndarray, targets: Sequence[int], method: str = heat.METHODS[0]
) -> dict[str, np.ndarray]:
    """Maps from 0 to 1 for each network that has a say, and for the ensemble: their mean, by the ensemble's weights."""
    if method == DETECTOR:
        return {run.model: shown(_detector_maps(run, fold, cohort, rows))}
    networks = {name: (fit, say) for name, (fit, say) in run.networks(fold).items() if say > 0}

    def drawn(fit: Fit) -> np.ndarray:
        first = next(one for one in run.predictions.parts.values() if isinstance(one, Fit) and one.base is fit.base)
        return _explainer(first).maps(fit.weights(), cohort.images(fit.network.size).pixels(rows), targets, method)

    asked = run.info["identity"], fold, cohort.images(heat.SIZE).keys[rows].tobytes(), list(targets), method
    key = digest(*asked, environment(device()), code_digest("models/heat.py"))
    path = cache.folder("activations") / f"heat-{key}.safetensors"
    maps = dict(
        zip(networks, cached_array(path, lambda: np.stack([drawn(f) for f, _ in networks.values()])), strict=True)
    )
    return maps | {run.model: heat.scaled(np.sum([maps[name] * say for name, (_, say) in networks.items()], axis=0))}


def _detector_maps(run: Run, fold: Fold, cohort: Cohort, rows: np.ndarray) -> np.ndarray:
    """Those of a run's own test slices are at hand until it is saved."""
    images, fits = cohort.table["image"].iloc[rows], [fit for fit, _ in run.networks(fold).values()]
    if all(fit.cohort is cohort and set(images) <= set(fit.maps) for fit in fits):
        return mean_map(run, fold, lambda fit: np.stack([fit.maps[image] for image in images]))
    maps = score_images(run, len(rows), lambda size: cohort.images(size).some(rows)).maps
    assert maps is not None
    return maps[run.headline_folds.index(fold)]


def heat_methods(run: Run) -> list[str]:
    """Those that can be drawn here, the most telling first."""
    return [*[DETECTOR] * run.detects, *heat.METHODS * heat.available()]


def heat_meaning(run: Run, method: str) -> str:
    if method == DETECTOR:
        return f"{DETECTOR} shows what looks like a lesion, on one scale for all slices."
    return f"{heat_method(run, method)} shows what counts towards the class, as a share of each map's own peak."


def heat_method(run: Run, method: str = heat.METHODS[0]) -> str:
    if method == DETECTOR:
        return method
    fits = run.networks(run.headline_folds[0]).values()
    return " and ".join(sorted({heat.method_for(fit.network, method) for fit, _ in fits}))
