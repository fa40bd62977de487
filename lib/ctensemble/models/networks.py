"""Whole networks: a backbone with a head, three recurrent readers, and the lung segmenter."""

from dataclasses import asdict, dataclass
from typing import Any

from ctensemble.errors import InputError, unknown
from ctensemble.models.backbones import backbone_graph, lookup
from ctensemble.models.graph import PIXELS, Graph
from ctensemble.models.inception import auxiliary_features

CELLS = {"rnn": "SimpleRNN", "lstm": "LSTM", "gru": "GRU"}
POOLINGS = ("average", "flatten", "depths")


def _logits(graph: Graph, name: str, x: str, classes: int) -> None:
    graph.logits.append(graph.add(name, "Dense", x, units=classes, dtype="float32"))


@dataclass(frozen=True)
class Classifier:
    """A backbone, a pooling (`depths` averages its last three depths) and dense layers."""

    backbone: str
    size: int
    trained_layers: int | str = 0
    pooling: str = "average"
    dense: tuple[int, ...] = ()
    dropout: float = 0.0
    l2: float = 0.0
    auxiliary: bool = False  # Inception's side loss, which reaches only layers that train with `all`
    mirror: bool = False  # average the pooled features of each slice and its mirror image
    embeds: bool = False  # also hand the pooled features on

    def __post_init__(self) -> None:
        if self.size < (smallest := lookup(self.backbone).smallest):
            raise InputError(f"{self.backbone} needs an `image_size` of at least {smallest}, not {self.size}.")
        if self.trained_layers not in ("all", "last-block") and not str(self.trained_layers).isdigit():
            raise InputError(f"`trained_layers` must be all, last-block or a number, not '{self.trained_layers}'.")
        if self.pooling not in POOLINGS:
            raise unknown("`pooling`", self.pooling, POOLINGS)
        if self.mirror and (str(self.trained_layers) != "0" or self.pooling == "flatten"):
            raise InputError("`mirror` needs a frozen backbone (`trained_layers` 0) whose features are averaged.")

    def graph(self, classes: int) -> Graph:
        graph = backbone_graph(self.backbone)
        if self.pooling == "depths":
            means = [graph.add(f"{x}.mean", "GlobalAveragePooling2D", x) for x in graph.stages[-3:]]
            x = graph.add("head.pool", "Concatenate", *means)
        else:
            x = graph.add(
                "head.pool", "Flatten" if self.pooling == "flatten" else "GlobalAveragePooling2D", graph.stages[-1]
            )
        graph.embedding = x if self.embeds else None
        for index, units in enumerate(self.dense):
            x = graph.add(f"head.dense{index}", "Dense", x, units=units, activation="relu", l2=self.l2)
        if self.dropout:
            x = graph.add("head.dropout", "Dropout", x, rate=self.dropout)
        _logits(graph, "head.logits", x, classes)
        if self.auxiliary and self.backbone == "inception_v3" and self.trained_layers == "all":
            _logits(graph, "AuxLogits.logits", auxiliary_features(graph, self.size), classes)
        return graph


@dataclass(frozen=True)
class Recurrent:
    """Recurrent networks that read a slice as `steps` bands from top to bottom.

    They share no weight, so training them as one model, on the sum of their losses, trains each as if alone.
    """

    cells: tuple[str, ...]
    size: int
    steps: int
    layers: int
    units: int
    backbone = None
    trained_layers = "all"

    def __post_init__(self) -> None:
        for cell in set(self.cells) - set(CELLS):
            raise unknown("network in `members`:", cell, CELLS)
        if self.size % self.steps:
            raise InputError(f"An `image_size` of {self.size} cannot be read in {self.steps} equal `time_steps`.")

    def graph(self, classes: int) -> Graph:
        graph = Graph()
        scaled = graph.add("normalise", "Rescaling", PIXELS, scale=1 / 127.5, offset=-1.0)
        sequence = graph.add("sequence", "Reshape", scaled, target_shape=(self.steps, self.size**2 // self.steps))
        features = []
        for cell in self.cells:
            x = sequence
            for layer in range(1, self.layers + 1):
                x = graph.add(f"{cell}{layer}", CELLS[cell], x, units=self.units, return_sequences=True)
            features.append(graph.add(f"{cell}.mean", "GlobalAveragePooling1D", x))
            _logits(graph, f"{cell}.logits", features[-1], classes)
        graph.embedding = graph.add("features", "Concatenate", *features) if features[1:] else features[0]
        return graph


@dataclass(frozen=True)
class UNet:
    """A backbone as the encoder of a U-Net. `widths` are the decoder's, from the deepest map upwards."""

    backbone: str
    size: int
    widths: tuple[int, ...]
    trained_layers: int | str = "all"

    def __post_init__(self) -> None:
        if self.size % 32:
            raise InputError(f"`segmenter_size` must be a multiple of 32, not {self.size}.")
        depths = len(backbone_graph(self.backbone).stages)
        if len(self.widths) != depths:
            raise InputError(f"`segmenter_widths` needs {depths} numbers for {self.backbone}, not {len(self.widths)}.")

    def graph(self, classes: int) -> Graph:
        graph = backbone_graph(self.backbone)
        x, *skips = *graph.stages[::-1], "normalise"
        for depth, (skip, width) in enumerate(zip(skips, self.widths, strict=True)):
            x = graph.add(f"up{depth}", "UpSampling2D", x, interpolation="nearest")
            x = graph.add(f"up{depth}.skip", "Concatenate", x, skip)
            for step in 1, 2:
                x = graph.norm(f"up{depth}.bn{step}", graph.conv(f"up{depth}.conv{step}", x, width, 3))
        graph.logits.append(graph.conv("mask.logits", x, classes, use_bias=True, dtype="float32"))
        return graph


Network = Classifier | Recurrent | UNet


def network_to_json(network: Network) -> dict[str, Any]:
    return {"kind": type(network).__name__, **asdict(network)}


def network_from_json(saved: dict[str, Any]) -> Network:
    kinds: dict[str, Any] = {kind.__name__: kind for kind in (Classifier, Recurrent, UNet)}
    settings = {key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()}
    return kinds[str(settings.pop("kind"))](**settings)
