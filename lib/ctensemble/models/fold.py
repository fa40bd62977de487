"""Folding frozen batch norms and activations into the convolutions before them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctensemble.models.graph import Node
from ctensemble.models.weights import Weights


def fold(nodes: Sequence[Node], weights: Weights, outputs: Sequence[str]) -> tuple[list[Node], Weights]:
    """The same function for inference, in fewer layers. A merged node takes the name of the last in it."""
    readers = Counter([*outputs, *(name for node in nodes for name in node.inputs)])
    folded: dict[str, Node] = {}
    weights = dict(weights)
    for node in nodes:
        conv = folded.get(node.inputs[0])
        if (
            node.layer not in ("BatchNormalization", "Activation")
            or conv is None
            or conv.layer not in ("Conv2D", "DepthwiseConv2D")
            or "activation" in conv.config
            or readers[conv.name] > 1
        ):
            folded[node.name] = node
            continue
        arrays = weights.pop(folded.pop(conv.name).name)
        if node.layer == "Activation":
            change = node.config
        else:
            gamma, beta, mean, variance = weights[node.name]
            scale = gamma / np.sqrt(variance + node.config["epsilon"])
            bias = arrays[1] if conv.config["use_bias"] else 0
            arrays = [arrays[0] * (scale if conv.layer == "Conv2D" else scale[:, None]), beta + (bias - mean) * scale]
            change = {"use_bias": True}
        weights[node.name] = arrays
        folded[node.name] = replace(conv, name=node.name, config=conv.config | change)
    return list(folded.values()), weights
