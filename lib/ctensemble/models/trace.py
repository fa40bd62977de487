"""Reading any Keras model's own graph, nested or flat, into a Network."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ctensemble.errors import InputError
from ctensemble.models.configs import described, foreign_parts
from ctensemble.models.device import Model, keras
from ctensemble.models.network import PIXELS, Layer, Network, Node, leading_to
from ctensemble.models.weights import Weights
from ctensemble.storage.code import capture

FEATURES, MAP = "features", "map"
TENSOR = "tensor:"  # marks a tensor among a node's arguments
SQUASHING = ("softmax", "sigmoid")
REDUCED_FROM = 1_000_000  # parameters; smaller networks gain nothing from fewer bits


class Tracer:
    """Layers and tensors are numbered in the graph's order, so two builds of one model read the same."""

    def __init__(self, model: Model, size: int = 0, augment: Any = None) -> None:
        self.layers: dict[str, Any] = {}
        self.nodes: list[Node] = []
        self.shapes: dict[str, tuple] = {}
        self._names: dict[int, str] = {}
        height, width, channels = _input_shape(model, size)
        self.size = max(height, width)
        x = pixels = keras.Input((self.size, self.size, 1))
        if augment:
            x = augment(x)
        if height != width:
            x = keras.layers.Resizing(height, width)(x)
        if channels == 3:
            x = keras.layers.Concatenate()([x] * 3)
        fed = PIXELS if x is pixels else self._walk(keras.Model(pixels, x), [PIXELS], None)
        self.outputs = self._walk(model, [fed], None)

    def _walk(self, model: Model, inputs: list[str], training: bool | None) -> Any:
        graph = model._functional if isinstance(model, keras.Sequential) else model
        names = dict(zip(map(id, graph.inputs), inputs, strict=True))
        for _, nodes in sorted(graph._nodes_by_depth.items(), reverse=True):
            for node in (node for node in nodes if node.operation and not node.is_input):
                made = self._call(node, names, node.arguments.kwargs.get("training", training))
                names.update(zip(map(id, node.outputs), made, strict=True))
        return keras.tree.map_structure(lambda tensor: names[id(tensor)], graph._outputs_struct)

    def _call(self, node: Any, names: dict[int, str], training: bool | None) -> list[str]:
        layer, inputs = node.operation, [names[id(tensor)] for tensor in node.input_tensors]
        if _has_graph(layer):
            return keras.tree.flatten(self._walk(layer, inputs, training))
        name = self._names.setdefault(id(layer), f"{len(self._names)}.{type(layer).__name__}")
        self.layers[name] = layer
        args, kwargs = node.arguments.fill_in({id(tensor): TENSOR + names[id(tensor)] for tensor in node.input_tensors})
        kwargs = {key: value for key, value in kwargs.items() if key != "mask" or keras.tree.flatten(value)[0]}
        if training is not None and isinstance(layer, keras.Layer) and _takes_training(layer):
            kwargs["training"] = training
        plain = not kwargs and list(args) == [TENSOR + inputs[0]]
        arguments = None if plain else keras.saving.serialize_keras_object([args, kwargs])
        outputs = [f"{len(self.nodes)}.{index}" for index in range(len(node.outputs))]
        self.nodes.append(Node(name, inputs, outputs, arguments, _is_random(layer, training)))
        self.shapes.update(zip(outputs, (tensor.shape for tensor in node.outputs), strict=True))
        return outputs

    def network(self, as_logits: bool = True) -> tuple[Network, Weights]:
        """One output is the logits; a list adds auxiliary ones; a dictionary names heads, `features` and a `map`."""
        configs, code = described(list(self.layers.values()))
        layers = {name: _layer(one, config) for (name, one), config in zip(self.layers.items(), configs, strict=True)}
        named = dict(self.outputs) if isinstance(self.outputs, Mapping) else {}
        features, evidence = named.pop(FEATURES, None), named.pop(MAP, None)
        listed = [] if named else keras.tree.flatten(self.outputs)
        heads = {
            name: self._logits(tensor, layers) if as_logits else tensor
            for name, tensor in (named or {"": listed[0]}).items()
        }
        auxiliary = [self._logits(tensor, layers) for tensor in listed[1:]]
        weighted = {name: layer for name, layer in self.layers.items() if layers[name].weighted}
        weights = {name: layer.get_weights() for name, layer in weighted.items()}
        total = sum(array.size for arrays in weights.values() for array in arrays)
        trained = sum(math.prod(one.shape) for layer in weighted.values() for one in layer.trainable_weights)
        recurrent = any(isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional) for layer in weighted.values())
        last_map, reduced = self._last_map(next(iter(heads.values())), layers), total >= REDUCED_FROM and not recurrent
        nodes = leading_to(self.nodes, [*heads.values(), *auxiliary, features or PIXELS, evidence or PIXELS])
        network = Network(
            self.size, layers, nodes, heads, auxiliary, features, last_map, (total, trained), reduced, code
        )
        return self._detector(network, evidence) if evidence else network, weights

    def _detector(self, network: Network, evidence: str) -> Network:
        """Its heads are small sums of large terms, so they stay exact. Grad-CAM reads the deepest map under them."""
        if len(shape := self.shapes[evidence][1:]) != 3:
            raise InputError(f"A `map` is shaped (row, column, class); this one is {shape}.")
        exact = {node.layer: network.layers[node.layer]._replace(exact=True) for node in network.tail}
        maps = [name for node in network.frozen for name in node.outputs if name in network.cut and self._is_map(name)]
        last_map = maps[-1] if maps else None if network.frozen else network.last_map
        return replace(network, layers=network.layers | exact, last_map=last_map, evidence=evidence, grid=shape[:2])

    def _is_map(self, tensor: str) -> bool:
        return len(shape := self.shapes[tensor]) == 4 and 1 not in shape[1:3]

    def _logits(self, tensor: str, layers: dict[str, Layer]) -> str:
        """A last softmax or sigmoid is taken off: losses and heat maps are exact on logits."""
        node = next(node for node in self.nodes if tensor in node.outputs)
        config = layers[node.layer].config
        squashes = config["config"].get("activation") in SQUASHING
        if config["class_name"].lower() in SQUASHING or squashes and config["class_name"] == "Activation":
            return self._logits(node.inputs[0], layers)
        if squashes:
            config["config"]["activation"] = "linear"
        layers[node.layer] = layers[node.layer]._replace(exact=True)
        return tensor

    def _last_map(self, head: str, layers: dict[str, Layer]) -> str | None:
        """The deepest tensor with rows and columns that comes after some learned filter."""
        depth = {PIXELS: 0}
        for node in leading_to(self.nodes, [head]):
            before = max(depth[name] for name in node.inputs)
            learns = layers[node.layer].weighted and "Normalization" not in node.layer
            depth |= dict.fromkeys(node.outputs, before + bool(before or learns))
        maps = [name for name in depth if depth[name] and self._is_map(name)]
        return max(maps, key=depth.__getitem__, default=None)


def _has_graph(layer: Any) -> bool:
    if isinstance(layer, keras.Sequential):
        return type(layer).call is keras.Sequential.call and layer._functional is not None
    return isinstance(layer, keras.Function) and type(layer).call.__module__.startswith("keras.")


def _input_shape(model: Model, size: int) -> tuple[int, int, int]:
    shapes = [one.shape[1:] for one in model.inputs] if isinstance(model, keras.Model) and _has_graph(model) else []
    if len(shapes) == 1 and len(shapes[0]) == 3 and shapes[0][2] in (1, 3):
        height, width, channels = shapes[0]
        if size or height and width:
            return height or size, width or size, channels
    raise InputError(
        f"A member must be a Keras model from one picture of a known size, with one channel or three; this takes "
        f"{shapes or 'no stated input'}. Wrap it: keras.Sequential([keras.Input((224, 224, 3)), model])."
    )


def _takes_training(layer: Any) -> bool:
    return "training" in inspect.signature(layer.call).parameters


def _is_random(layer: Any, training: bool | None) -> bool:
    """Keras's random layers keep a generator. Others count if they take `training`, or may draw numbers."""
    if not isinstance(layer, keras.Layer):
        return False
    foreign = list(foreign_parts(layer))
    if foreign and ((code := capture(foreign)).problem or "random" in code.source):
        return True
    unlisted = not type(layer).__dict__.get("_api_export_path") and _takes_training(layer)
    return training is not False and (unlisted or any(part._seed_generators for part in layer._flatten_layers()))


def _layer(layer: Any, config: dict[str, Any]) -> Layer:
    if not isinstance(layer, keras.Layer):
        return Layer(config)
    foreign, parts = any(foreign_parts(layer)), layer._flatten_layers(include_self=False)
    if not foreign and layer.weights:  # the weights are kept, so how they were drawn no longer matters
        config["config"] |= {key: "zeros" for key in config["config"] if key.endswith("_initializer")}
    adapts = isinstance(layer, keras.layers.BatchNormalization) or foreign  # these may change without a gradient
    trains = bool(layer.trainable_weights or adapts and layer.trainable and layer.weights)
    on_pixels = ".preprocessing." in type(layer).__module__ and not isinstance(layer, keras.layers.Rescaling)
    frozen_parts = [at for at, part in enumerate(parts) if not part.trainable]
    return Layer(config, bool(layer.weights), trains, foreign or on_pixels, frozen_parts)
