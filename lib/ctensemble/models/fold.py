"""Folding frozen batch norms and activations into the convolutions before them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctensemble.models.network import Network, Node
from ctensemble.models.weights import Weights

CONVOLUTIONS = ("Conv2D", "DepthwiseConv2D")


def fold(network: Network, weights: Weights, kept: Sequence[str]) -> tuple[Network, Weights]:
    """The same function in fewer layers. The tensors in `kept` stay."""
    readers = Counter([*kept, *(name for node in network.nodes for name in node.inputs)])
    layers, weights = dict(network.layers), dict(weights)
    made_by: dict[str, Node] = {}
    for node in network.nodes:
        before, step, change = made_by.get(node.inputs[0]), layers[node.layer], None
        if before and before.layer in weights and readers[node.inputs[0]] == 1 and not step.trains:
            conv, arrays, settings = layers[before.layer], weights[before.layer], step.config["config"]
            plain = conv.config["class_name"] in CONVOLUTIONS and not conv.trains and not conv.exact
            if plain and conv.config["config"]["activation"] == "linear":
                if step.config["class_name"] == "Activation" and not step.exact:
                    change = {"activation": settings["activation"]}
                elif step.config["class_name"] == "BatchNormalization" and settings["axis"] in (-1, 3):
                    change, arrays = {"use_bias": True}, _normalised(arrays, weights[node.layer], settings)
        if before and change:
            name = f"folded{node.outputs[0]}"
            layers[name] = conv._replace(config=conv.config | {"config": conv.config["config"] | change})
            weights[name] = arrays
            node = made_by.pop(node.inputs[0])._replace(layer=name, outputs=node.outputs)
        made_by[node.outputs[0]] = node
    return replace(network, layers=layers, nodes=list(made_by.values())), weights


def affine(norm: list[np.ndarray], settings: dict, bias: np.ndarray | int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A frozen batch norm, after any bias, as a scale and a shift for each channel."""
    *learned, mean, variance = norm
    scale = (learned[0] if settings["scale"] else 1) / np.sqrt(variance + settings["epsilon"])
    return scale, (learned[-1] if settings["center"] else 0) + (bias - mean) * scale


def _normalised(conv: list[np.ndarray], norm: list[np.ndarray], settings: dict) -> list[np.ndarray]:
    kernel, *bias = conv
    scale, shift = affine(norm, settings, sum(bias))
    depthwise = kernel.shape[-1] != len(scale)
    return [kernel * (scale.reshape(kernel.shape[2:]) if depthwise else scale), shift]
