"""A member's folds as one file that plain Keras loads, and back."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ctensemble.errors import InputError
from ctensemble.models.build import build, pixel_input, two_sided
from ctensemble.models.device import Model, Tensor, keras
from ctensemble.models.network import Network
from ctensemble.models.trace import FEATURES, MAP, Tracer
from ctensemble.models.weights import Weights
from ctensemble.storage.code import Code

AGREEMENT = 1e-3  # in probability


class OneFold(NamedTuple):
    network: Network
    frozen: Weights  # the same object in the folds that share it
    trained: Weights


def save_member(name: str, folds: Sequence[OneFold], path: Path, pictures: np.ndarray) -> tuple[Model, list[dict]]:
    """The model as Keras loads it again, and the names of each fold's parts in it. `pictures` are to check it on.

    Its outputs are named, and shaped (picture, fold, ...): each head's probabilities, and any `features` and `map`.
    """
    trunks: dict[int, Model] = {}
    pairs, listed = [], []
    for number, (network, frozen, trained) in enumerate(folds, 1):
        if network.frozen and id(frozen) not in trunks:
            trunks[id(frozen)] = build(network, pixel_input(network), network.cut, frozen)
            trunks[id(frozen)].name = f"frozen_{len(trunks)}"
        trunk = trunks.get(id(frozen))
        inputs = (
            {at: keras.Input(x.shape[1:]) for at, x in zip(network.cut, trunk.outputs, strict=True)} if trunk else {}
        )
        tail = build(network, inputs or pixel_input(network), list(_outputs(network).values()), frozen | trained)
        tail.name = f"fold_{number}"
        pairs.append((trunk, tail))
        listed.append({"frozen": trunk and trunk.name, "trained": tail.name, "outputs": list(_outputs(network))})

    stock = {part: _in_stock_layers(part) for pair in pairs for part in pair if part}
    names, size = [one or name for one in listed[0]["outputs"]], folds[0].network.size
    with _by_aliases(code := folds[0].network.code):
        _joined([(stock.get(trunk), stock[tail]) for trunk, tail in pairs], names, size).save(path)
    saved = load_member(path, code)
    if not agree(run(_joined(pairs, names, size), pictures), run(saved, pictures)):
        raise InputError(f"{name} gives other probabilities once Keras has saved it. Is a layer random at test time?")
    return saved, listed


def run(model: Model, pictures: np.ndarray) -> dict[str, np.ndarray]:
    return keras.tree.map_structure(keras.ops.convert_to_numpy, model(pictures[..., None].astype(np.float32)))


def agree(one: Mapping[str, np.ndarray], other: Mapping[str, np.ndarray]) -> bool:
    return all(np.allclose(own, other[name], rtol=AGREEMENT, atol=AGREEMENT) for name, own in one.items())


def _outputs(network: Network) -> dict[str, str]:
    return network.heads | {name: own for name, own in ((FEATURES, network.features), (MAP, network.evidence)) if own}


def _joined(pairs: Sequence[tuple[Model | None, Model]], names: Sequence[str], size: int) -> Model:
    pixels = keras.Input((size, size, 1), name="pixels")
    cuts = {trunk: trunk([pixels]) for trunk, _ in dict(pairs).items() if trunk}
    each = [keras.tree.flatten(tail(keras.tree.flatten(cuts.get(trunk, pixels)))) for trunk, tail in pairs]
    outputs = {}
    for name, own in zip(names, zip(*each, strict=True), strict=True):
        stacked = keras.ops.stack(list(own), 1)
        outputs[name] = stacked if name in (FEATURES, MAP) else keras.ops.softmax(two_sided(stacked))
    return keras.Model(pixels, outputs)


def _by_aliases(code: Code) -> AbstractContextManager:
    """Keras files a layer's weights under its class's name, and would save a lambda as bytecode."""
    return replace(code, live=code.objects()).aliased()


def load_member(path: Path, code: Code) -> Model:
    try:
        with _by_aliases(code):
            return keras.saving.load_model(path, code.objects(), compile=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Keras cannot load {path.name}. A layer of your own needs `get_config`, and `**kwargs` in its "
            f"`__init__`. Keras says: {str(error)[-300:]}"
        ) from error


def traced(model: Model, parts: Mapping[str, Any]) -> Tracer:
    """One fold, as the member that it was."""
    pixels = keras.Input(model.inputs[0].shape[1:])
    cut = model.get_layer(parts["frozen"])([pixels]) if parts["frozen"] else pixels
    outputs = keras.tree.flatten(model.get_layer(parts["trained"])(keras.tree.flatten(cut)))
    return Tracer(keras.Model(pixels, dict(zip(parts["outputs"], outputs, strict=True))))


def _in_stock_layers(model: Model) -> Model:
    """Only DINOv2 has layers of ours."""
    if not any(type(layer).__module__ == "ctensemble.models.layers" for layer in model.layers):
        return model
    from ctensemble.models.layers import PatchGrid, Scale, SelfAttention, Tokens

    def call(layer: Any, *args: Any, **kwargs: Any) -> Tensor:
        if isinstance(layer, PatchGrid | SelfAttention):  # these have no weights, and are made of Keras's operations
            return layer.call(*args)
        if isinstance(layer, Scale):
            return _weighted(keras.layers.EinsumDense("btc,c->btc", args[0].shape[1:]), args[0], layer, [layer.factors])
        return _tokens(layer, args[0]) if isinstance(layer, Tokens) else layer(*args, **kwargs)

    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)


def _tokens(layer: Any, patches: Tensor) -> Tensor:
    """What it adds to every picture is a constant, and so can be the bias of a layer that changes nothing else."""
    *grid, width = patches.shape[1:]
    added = layer(np.zeros((1, *grid, width), np.float32))[0]
    tokens = keras.layers.ZeroPadding1D((1, 0))(keras.layers.Reshape((math.prod(grid), width))(patches))
    stock = keras.layers.EinsumDense("btc,c->btc", tokens.shape[1:], bias_axes="tc")
    return _weighted(stock, tokens, layer, [np.ones(width, np.float32), added])


def _weighted(stock: Any, x: Tensor, replaced: Any, weights: Sequence[Any]) -> Tensor:
    x = stock(x)
    stock.set_weights([keras.ops.convert_to_numpy(one) for one in weights])
    stock.trainable = replaced.trainable
    return x
