"""From nodes and weights to a flat Keras model."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from ctensemble.errors import InputError
from ctensemble.models.backbones import backbone_graph, lookup
from ctensemble.models.device import load_keras
from ctensemble.models.graph import PIXELS, Node, leading_to
from ctensemble.models.weights import Weights, pretrained

Model = Any  # keras.Model, which is imported only when one is built

KERNELS = {
    "Conv2D": {"kernel_initializer": "HeNormal"},
    "DepthwiseConv2D": {"depthwise_initializer": "HeNormal"},
    "Dense": {"kernel_initializer": "GlorotUniform"},
} | {
    cell: {"kernel_initializer": "GlorotUniform", "recurrent_initializer": "Orthogonal"}
    for cell in ("SimpleRNN", "LSTM", "GRU")
}


def build(
    nodes: Sequence[Node],
    shapes: Mapping[str, tuple[int, ...]],
    outputs: Sequence[str],
    weights: Weights,
    precision: str = "float32",
    seed: int = 0,
) -> Model:
    """A model from the tensors in `shapes` to `outputs`. Layers without `weights` start from `seed`."""
    keras = load_keras()
    policy = keras.DTypePolicy(precision)
    tensors = {name: keras.Input(shape, name=name, dtype=policy.compute_dtype) for name, shape in shapes.items()}
    inputs = list(tensors.values())
    for node in leading_to(nodes, outputs):
        layer = _layer(node, policy, seed, node.name in weights)
        x = [tensors[name] for name in node.inputs]
        if any(node.padding):
            x = [keras.layers.ZeroPadding2D(node.padding, name=f"{node.name}.pad", dtype=policy)(x[0])]
        tensors[node.name] = layer(x if len(x) > 1 else x[0])
        if node.name in weights:
            layer.set_weights(weights[node.name])
    results = [tensors[name] for name in outputs]
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], results if len(results) > 1 else results[0])


def _layer(node: Node, policy: Any, seed: int, loaded: bool) -> Any:
    keras = load_keras()
    from ctensemble.models import layers

    config = dict(node.config)
    own_seed = zlib.crc32(f"{seed}/{node.name}".encode()) // 2
    for argument, initializer in KERNELS.get(node.layer, {}).items():
        config[argument] = "zeros" if loaded else getattr(keras.initializers, initializer)(seed=own_seed)
    if node.layer == "Dropout":
        config["seed"] = own_seed
    if l2 := config.pop("l2", 0):
        config["kernel_regularizer"] = keras.regularizers.L2(l2)
    kind = getattr(layers, node.layer, None) or getattr(keras.layers, node.layer)
    return kind(name=node.name, **{"dtype": policy} | config)


def weights_of(model: Model) -> Weights:
    """The layers' weights, without the state of their random number generators."""
    return {layer.name: layer.get_weights() for layer in model.layers if layer.weights}


def set_weights(model: Model, weights: Weights) -> None:
    for layer in model.layers:
        if layer.weights:
            layer.set_weights(weights[layer.name])


def backbone(name: str, size: int) -> Model:
    """A Keras model from grey pixels in 0..255, shape (n, size, size, 1), to the last feature map."""
    graph = backbone_graph(name)
    if size < lookup(name).smallest:
        raise InputError(f"{name} needs an `image_size` of at least {lookup(name).smallest}, not {size}.")
    return build(graph.nodes, {PIXELS: (size, size, 1)}, graph.stages[-1:], pretrained(name, graph.nodes))
