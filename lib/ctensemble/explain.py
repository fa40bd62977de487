"""Where a network looks: Grad-CAM and gradient saliency, through tf-keras-vis."""

import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import ndimage

from ctensemble.data.cohort import Cohort
from ctensemble.data.images import resize
from ctensemble.models.build import Model, build
from ctensemble.models.device import device
from ctensemble.models.graph import PIXELS, Node
from ctensemble.models.networks import Recurrent
from ctensemble.predictions import Fold
from ctensemble.runs.run import Run
from ctensemble.training.results import Fit

SIZE = 192
BATCH = 2  # the gradient tape holds every layer's output
METHODS = ("Grad-CAM", "Grad-CAM++")
SALIENCY = "Gradient saliency"


def available() -> bool:
    return device().backend == "tensorflow"


def method_for(fit: Fit, method: str = METHODS[0]) -> str:
    return SALIENCY if isinstance(fit.member.network, Recurrent) else method


class Explainer:
    """One network as a flat model from pixels to logits. Other folds only swap the trained weights."""

    def __init__(self, fit: Fit, classes: int) -> None:
        network, self._fit, self._classes = fit.member.network, fit, classes
        graph = network.graph(classes)
        nodes, logits = graph.nodes, graph.logits[:1]
        if isinstance(network, Recurrent) and graph.logits[1:]:
            nodes, logits = [*nodes, Node("together", "Add", tuple(graph.logits), {})], ["together"]
        self._last_map = graph.stages[-1] if graph.stages else None
        self._model: Model = build(
            nodes, {PIXELS: (network.size,) * 2 + (1,)}, logits, fit.trunk().weights() | fit.weights()
        )

    def maps(self, fit: Fit, pixels: np.ndarray, targets: Sequence[int], method: str) -> np.ndarray:
        if fit is not self._fit:
            self._fit, weights = fit, fit.weights()
            for layer in (layer for layer in self._model.layers if layer.name in weights):
                layer.set_weights(weights[layer.name])
        # A class's logit less the mean of all: evidence for it over the others, which is what softmax uses.
        contrasts = np.eye(self._classes, dtype=np.float32)[list(targets)] - np.float32(1 / self._classes)
        parts = [slice(start, start + BATCH) for start in range(0, len(pixels), BATCH)]
        with warnings.catch_warnings(action="ignore"):  # tf-keras-vis uses deprecated SciPy and Keras calls
            raw = np.concatenate([self._raw(pixels[part], contrasts[part], method_for(fit, method)) for part in parts])
        return _scaled(np.stack([resize(one.astype(np.float32), SIZE) for one in raw]))

    def _raw(self, pixels: np.ndarray, contrasts: np.ndarray, method: str) -> Any:
        from tf_keras_vis.gradcam import Gradcam, GradcamPlusPlus
        from tf_keras_vis.saliency import Saliency

        arguments = (lambda logits: logits * contrasts), pixels[..., None].astype(np.float32)
        if method == SALIENCY:
            return ndimage.gaussian_filter(Saliency(self._model)(*arguments, normalize_map=False), (0, 1, 1))
        visualiser = (GradcamPlusPlus if method == "Grad-CAM++" else Gradcam)(self._model)
        options = {"seek_penultimate_conv_layer": False, "expand_cam": False, "normalize_cam": False}
        return np.asarray(visualiser(*arguments, penultimate_layer=self._last_map, **options))


def _scaled(maps: np.ndarray) -> np.ndarray:
    return maps / np.maximum(maps.max((1, 2), keepdims=True), 1e-30)


_explainer = lru_cache(maxsize=8)(Explainer)


def ensemble_maps(
    run: Run, fold: Fold, cohort: Cohort, rows: np.ndarray, targets: Sequence[int], method: str = METHODS[0]
) -> dict[str, np.ndarray]:
    """Maps from 0 to 1 for each network that has a say, and for the ensemble: their mean, by the ensemble's weights."""
    networks = {name: (fit, weight) for name, (fit, weight) in run.networks(fold).items() if weight > 0}
    maps = {}
    for name, (fit, _) in networks.items():
        network, fits = fit.member.network, (part for part in run.predictions.parts.values() if isinstance(part, Fit))
        shared = _explainer(next(one for one in fits if one.member.network == network), len(run.predictions.classes))
        maps[name] = shared.maps(fit, cohort.images(network.size).pixels(rows), targets, method)
    return maps | {run.model: _scaled(np.sum([maps[name] * weight for name, (_, weight) in networks.items()], axis=0))}
