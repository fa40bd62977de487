"""The trained part of a network, compiled once and reset for each fit."""

import gc
from collections.abc import Callable
from typing import Any

import numpy as np

from ctensemble.models.build import Model, build
from ctensemble.models.device import device, load_keras
from ctensemble.models.graph import Node, needs
from ctensemble.models.networks import Network
from ctensemble.models.weights import Weights, pretrained
from ctensemble.training.activations import batches, precision_for
from ctensemble.training.job import Member, Schedule

Inputs = Callable[[np.ndarray], list[np.ndarray]]  # rows to the tensors that cross the cut

SCORING_BATCH = 32
KEPT_PARAMETERS = 5_000_000
KEPT_MODELS = 8


def tail(
    network: Network, classes: int, sample: list[np.ndarray], weights: Weights | None = None, seed: int = 0
) -> Model:
    """The layers after the cut. Its one output holds each set of logits, then any embedding, side by side."""
    graph = network.graph(classes)
    _, nodes = graph.cut(network.trained_layers)
    if weights is None:
        weights = pretrained(network.backbone, nodes) if network.backbone else {}
    outputs = graph.logits + ([graph.embedding] if graph.embedding else [])
    if len(outputs) > 1:
        nodes, outputs = [*nodes, Node("outputs", "Concatenate", tuple(outputs), {"dtype": "float32"})], ["outputs"]
    shapes = {name: tensor.shape[1:] for name, tensor in zip(needs(nodes), sample, strict=True)}
    model = build(nodes, shapes, outputs, weights, precision_for(network), seed)
    model.jit_compile = device().compiles
    return model


def _fed(tensors: list[np.ndarray]) -> Any:
    tensors = [tensor.astype(np.float32) if tensor.dtype == np.uint8 else tensor for tensor in tensors]
    return tensors if len(tensors) > 1 else tensors[0]


def score(model: Model, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    parts = [model.predict_on_batch(_fed(inputs(rows[at])))[:new] for at, new in batches(len(rows), SCORING_BATCH)]
    return np.concatenate(parts)


class Learner:
    def __init__(self, member: Member, classes: int, sample: list[np.ndarray]) -> None:
        keras, schedule = load_keras(), member.schedule
        self.model = tail(member.network, classes, sample, seed=member.seed)
        heads = len(member.network.graph(classes).logits)

        def loss(labels: Any, outputs: Any) -> Any:
            each = [outputs[..., head * classes : (head + 1) * classes] for head in range(heads)]
            return sum(keras.ops.sparse_categorical_crossentropy(labels, logits, from_logits=True) for logits in each)

        sgd = schedule.optimizer == "sgd"
        optimizer = keras.optimizers.SGD(momentum=schedule.momentum) if sgd else keras.optimizers.Adam()
        if schedule.weight_decay:  # as a variable, so that another value needs no new graph
            optimizer.weight_decay = optimizer.add_variable((), name="weight_decay")
        self._optimizer = optimizer
        if precision_for(member.network) == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        self.model.compile(optimizer, loss, jit_compile=self.model.jit_compile)
        optimizer.build(self.model.trainable_variables)
        self._variables = self.model.variables + optimizer.variables
        self._initial = self.state()

    def state(self) -> list[np.ndarray]:
        """Weights, optimiser moments and dropout's random state: all that a fit needs to go on."""
        return [variable.numpy() for variable in self._variables]

    def restore(self, state: list[np.ndarray]) -> None:
        for variable, value in zip(self._variables, state, strict=True):
            variable.assign(value)

    def reset(self, schedule: Schedule) -> None:
        self.restore(self._initial)
        if schedule.weight_decay:
            self._optimizer.weight_decay.assign(schedule.weight_decay)

    def start_epoch(self, learning_rate: float) -> None:
        self._optimizer.learning_rate = learning_rate

    def step(self, tensors: list[np.ndarray], labels: np.ndarray) -> float:
        """Train on one batch, and return its loss."""
        return float(self.model.train_on_batch(_fed(tensors), labels.astype(np.int32)))


_learners: dict[tuple, Learner] = {}


def learner_for(member: Member, classes: int, sample: list[np.ndarray]) -> Learner:
    """A learner in its initial state. Small ones are kept, since building costs more than a small fit."""
    schedule = member.schedule
    key = (member.network, classes, member.seed, schedule.optimizer, schedule.momentum, bool(schedule.weight_decay))
    if key not in _learners:
        held = sum(learner.model.count_params() for learner in _learners.values())
        if held > KEPT_PARAMETERS or len(_learners) >= KEPT_MODELS:
            release()
        _learners[key] = Learner(member, classes, sample)
    _learners[key].reset(schedule)
    return _learners[key]


def release() -> None:
    _learners.clear()
    load_keras().backend.clear_session(free_memory=False)
    gc.collect()
