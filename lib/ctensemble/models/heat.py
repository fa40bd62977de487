"""Where a network looks: Grad-CAM, or gradient saliency if it has no feature map, through tf-keras-vis."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from ctensemble.models.build import build, pixel_input, set_weights, two_sided
from ctensemble.models.device import device, keras
from ctensemble.models.network import Layer, Network, Node
from ctensemble.models.weights import Weights
from ctensemble.readers.pictures import resize

SIZE = 192
BATCH_PIXELS = 2 * 300**2  # the gradient tape holds every layer's output
METHODS = ("Grad-CAM", "Grad-CAM++")
SALIENCY = "Gradient saliency"
TAP = "last-map"


def available() -> bool:
    return device().backend == "tensorflow"


def method_for(network: Network, method: str = METHODS[0]) -> str:
    return method if network.last_map else SALIENCY


class Explainer:
    """One network from pixels to the sum of its heads' logits. Other folds only swap the trained weights."""

    def __init__(self, network: Network, weights: Weights) -> None:
        self._network = network
        parts = build(_tapped(network), pixel_input(network), list(network.heads.values()), weights)
        self.model = keras.Model(parts.inputs[0], two_sided(sum(parts.outputs[1:], parts.outputs[0])))

    def maps(self, trained: Weights, pixels: np.ndarray, targets: Sequence[int], method: str) -> np.ndarray:
        set_weights(self.model, trained)
        classes, method = self.model.output.shape[-1], method_for(self._network, method)
        # A class's logit less the mean of all: evidence for it over the others, which is what softmax uses.
        contrasts = np.eye(classes, dtype=np.float32)[list(targets)] - np.float32(1 / classes)
        batch = int(np.clip(BATCH_PIXELS // pixels[0].size, 1, 2))
        parts = [slice(start, start + batch) for start in range(0, len(pixels), batch)]
        with warnings.catch_warnings(action="ignore"):  # tf-keras-vis uses deprecated SciPy and Keras calls
            raw = np.concatenate([self._raw(pixels[part], contrasts[part], method) for part in parts])
        return scaled(np.stack([resize(one.astype(np.float32), SIZE) for one in raw]))

    def _raw(self, pixels: np.ndarray, contrasts: np.ndarray, method: str) -> Any:
        from tf_keras_vis.gradcam import Gradcam, GradcamPlusPlus
        from tf_keras_vis.saliency import Saliency

        arguments = (lambda logits: logits * contrasts), pixels[..., None].astype(np.float32)
        if method == SALIENCY:
            return ndimage.gaussian_filter(Saliency(self.model)(*arguments, normalize_map=False), (0, 1, 1))
        visualiser = (GradcamPlusPlus if method == "Grad-CAM++" else Gradcam)(self.model)
        options = {"seek_penultimate_conv_layer": False, "expand_cam": False, "normalize_cam": False}
        return np.asarray(visualiser(*arguments, penultimate_layer=TAP, **options))


def _tapped(network: Network) -> Network:
    """tf-keras-vis asks for a layer, and the last map may come from an operation or from a layer's second call."""
    nodes = []
    for node in network.nodes:
        nodes.append(node._replace(outputs=[TAP if name == network.last_map else name for name in node.outputs]))
        if network.last_map in node.outputs:
            nodes.append(Node(TAP, [TAP], [str(network.last_map)]))
    identity = Layer({"module": "keras.layers", "class_name": "Identity", "config": {}})
    return replace(network, nodes=nodes, layers=network.layers | {TAP: identity})


def scaled(maps: np.ndarray) -> np.ndarray:
    return maps / np.maximum(maps.max((1, 2), keepdims=True), 1e-30)
