"""A run's models on pictures: the folds' probabilities, and heat maps."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ctensemble.calls import Decision
from ctensemble.data.cohort import Cohort
from ctensemble.ensembles import Fusion
from ctensemble.models import heat
from ctensemble.models.device import device
from ctensemble.predictions import Fold
from ctensemble.runs.run import Run
from ctensemble.storage import cache
from ctensemble.storage.arrays import cached_array
from ctensemble.storage.files import code_digest, digest
from ctensemble.training.apply import apply_fits
from ctensemble.training.cross import split_outputs
from ctensemble.training.job import environment
from ctensemble.training.results import Fit


def score_cohort(run: Run, cohort: Cohort) -> np.ndarray:
    """Calibrated probabilities, shaped (fold, row, class). A network with no say in a fold is not run for it."""
    classes, parts = len(run.predictions.classes), run.predictions.parts
    fits = {fit.path: fit for fold in run.headline_folds for fit, say in run.networks(fold).values() if say > 0}
    chunks = defaultdict(list)
    for fit, outputs in apply_fits(list(fits.values()), len(cohort.table), cohort.images):
        chunks[fit.path].append(outputs)
    found = {path: split_outputs(fits[path].network, classes, np.concatenate(own)) for path, own in chunks.items()}

    def probabilities(fold: Fold, model: str) -> np.ndarray:
        part = parts[fold, model]
        if not isinstance(part, Fusion):
            return found[part.path][0][:, part.head] if part.path in found else np.zeros((len(cohort.table), classes))
        if part.reads_features:
            return part.probabilities(np.hstack([found[parts[fold, one].path][1] for one in part.members]), classes)
        return part.probabilities(np.stack([probabilities(fold, name) for name in part.members], axis=1), classes)

    calls = {fold: run.decisions.get(fold, Decision()).image for fold in run.headline_folds}
    return np.stack([call.calibrated(probabilities(fold, run.model)) for fold, call in calls.items()])


@lru_cache(maxsize=8)
def _explainer(fit: Fit) -> heat.Explainer:
    return heat.Explainer(fit.network, fit.frozen_weights() | fit.weights())


def ensemble_maps(
    run: Run, fold: Fold, cohort: Cohort, rows: np.ndarray, targets: Sequence[int], method: str = heat.METHODS[0]
) -> dict[str, np.ndarray]:
    """Maps from 0 to 1 for each network that has a say, and for the ensemble: their mean, by the ensemble's weights."""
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


def heat_method(run: Run, method: str = heat.METHODS[0]) -> str:
    fits = run.networks(run.headline_folds[0]).values()
    return " and ".join(sorted({heat.method_for(fit.network, method) for fit, _ in fits}))
