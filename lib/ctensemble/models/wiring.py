"""A network's layers as OpenVINO's operations."""

import sys
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from importlib import import_module
from itertools import groupby
from typing import Any

import numpy as np

from ctensemble.models.build import connect
from ctensemble.models.device import keras
from ctensemble.models.fold import CONVOLUTIONS, affine
from ctensemble.models.network import Network, Node, leading_to
from ctensemble.models.weights import Weights

Wire = Any  # openvino.Output. One with four axes has its channels second, as OpenVINO likes them.
REPORTER = "openvino.tools.ovc"
COMMON = (*CONVOLUTIONS, "BatchNormalization", "Activation", "Concatenate", "Add", "Multiply")
ACTIVATIONS = {"linear": "", "relu": "relu", "sigmoid": "sigmoid", "silu": "swish"}
USUAL: dict[str, list] = {"data_format": ["channels_last"], "groups": [1], "depth_multiplier": [1], "axis": [-1, 3]}
USUAL["activation"] = list(ACTIVATIONS)


@cache
def load_openvino() -> Any:
    """Importing its conversion tool sends telemetry, and nothing else in it does. The package loads without that."""
    if REPORTER in sys.modules:  # the user's own import
        return import_module("openvino")
    sys.modules[REPORTER] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    finally:
        del sys.modules[REPORTER]


def with_channels_at(wire: Wire, axis: int) -> Wire:
    order = [0, 3, 1, 2] if axis == 1 else [0, 2, 3, 1]
    return load_openvino().opset13.transpose(wire, order).output(0) if len(wire.shape) == 4 else wire


def wired(network: Network, weights: Weights, wires: dict[str, Wire], outputs: Sequence[str]) -> dict[str, Wire]:
    """The commonest layers are written out, since tracing DenseNet's 700 takes as long as scoring 400 pictures."""
    nodes = leading_to(network.nodes, outputs)

    def way(node: Node) -> tuple[bool, bool]:
        return _is_common(network, node), network.layers[node.layer].exact

    done = 0
    for (common, exact), group in groupby(nodes, way):
        stretch = list(group)
        done += len(stretch)
        for node in stretch if common else ():
            inputs = [wires[name] for name in node.inputs]
            made = _written(network.layers[node.layer].config, weights.get(node.layer, []), inputs)
            if made is None:
                wires |= _traced(network, weights, [node], wires, node.outputs, exact)
            else:
                wires[node.outputs[0]] = made.output(0)
        if not common:
            later = {*outputs, *(name for node in nodes[done:] for name in node.inputs)}
            wanted = [name for node in stretch for name in node.outputs if name in later]
            wires |= _traced(network, weights, stretch, wires, wanted, exact)
    return wires


def _is_common(network: Network, node: Node) -> bool:
    layer = network.layers[node.layer]
    settings = layer.config["config"]
    plain = all(settings.get(name, values[0]) in values for name, values in USUAL.items())
    return (
        plain and layer.config["class_name"] in COMMON and layer.config["module"] == "keras.layers" and not layer.exact
    )


def _written(config: dict[str, Any], arrays: list[np.ndarray], inputs: list[Wire]) -> Any:
    """None unless the layer changes feature maps."""
    if any(len(wire.shape) != 4 for wire in inputs):
        return None
    ops, kind, settings, x = load_openvino().opset13, config["class_name"], config["config"], inputs[0]

    def by_channel(values: np.ndarray) -> Any:
        return ops.constant(values.astype(np.float32).reshape(1, -1, 1, 1))

    if kind == "Concatenate":
        return ops.concat(inputs, 1)
    if kind in ("Add", "Multiply"):
        return reduce(getattr(ops, kind.lower()), inputs)
    if kind == "BatchNormalization":
        scale, shift = affine(arrays, settings)
        return ops.add(ops.multiply(x, by_channel(scale)), by_channel(shift))
    if kind in CONVOLUTIONS:
        kernel, *bias = arrays
        convolve, order = (ops.convolution, (3, 2, 0, 1)) if kind == "Conv2D" else (ops.group_convolution, (2, 3, 0, 1))
        kernel = kernel.transpose(order) if kind == "Conv2D" else kernel.transpose(order)[:, None]
        padding = "same_upper" if settings["padding"] == "same" else "valid"
        kernel = ops.constant(np.ascontiguousarray(kernel, np.float32))
        x = convolve(x, kernel, settings["strides"], [0, 0], [0, 0], settings["dilation_rate"], padding)
        x = ops.add(x, by_channel(bias[0])) if bias else x
    if name := ACTIVATIONS[settings["activation"]]:
        return getattr(ops, name)(x)
    return x if kind in CONVOLUTIONS else None


def _traced(
    network: Network,
    weights: Weights,
    nodes: list[Node],
    wires: Mapping[str, Wire],
    outputs: Sequence[str],
    exact: bool,
) -> dict[str, Wire]:
    """Any layers, through OpenVINO's reader of TensorFlow's graphs, joined to the wires that they read."""
    from openvino.frontend.tensorflow.graph_iterator import GraphIteratorTFGraph

    read = {name: with_channels_at(wires[name], -1) for node in nodes for name in node.inputs if name in wires}
    blanks = [np.zeros(list(wire.shape), wire.element_type.to_dtype()) for wire in read.values()]
    inputs = {name: keras.Input(x.shape[1:], dtype=x.dtype.name) for name, x in zip(read, blanks, strict=True)}
    tensors = connect(network, inputs, outputs, weights)
    model = keras.Model(list(inputs.values()), [tensors[name] for name in outputs])
    model.jit_compile = False
    model.make_predict_function()
    graph = model.predict_function.get_concrete_function([(blanks,)]).graph
    source = GraphIteratorTFGraph(graph, False)  # it must outlive the conversion
    converted = _reader().convert(_reader().load(source))
    for step in converted.get_ops() if exact else ():
        step.get_rt_info()["precise_0"] = ""
    made = {result.get_friendly_name(): result for result in converted.get_results()}
    results = {name: made[one.name] for name, one in zip(outputs, graph.outputs, strict=True)}
    for wire, placeholder in zip(read.values(), graph.inputs, strict=False):  # the rest are weights
        for target in converted.input(placeholder.name).get_target_inputs():
            target.replace_source_output(wire)
    return {name: with_channels_at(result.input_value(0), 1) for name, result in results.items()}


@cache
def _reader() -> Any:
    return load_openvino().frontend.FrontEndManager().load_by_framework("tf")
