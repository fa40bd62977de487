"""A network as a list of layers, which can be cut or folded before anything is built."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

PIXELS = "pixels"
WEIGHTLESS = {"AveragePooling2D", "Concatenate", "Flatten", "GlobalAveragePooling2D", "MaxPooling2D", "Rescaling"}


@dataclass(frozen=True)
class Node:
    name: str  # the tensors' prefix in the pretrained file, where there is one
    layer: str  # a class in keras.layers or models.layers
    inputs: tuple[str, ...]
    config: dict[str, Any]
    padding: tuple[int, int] = (0, 0)  # zeros on both sides, as PyTorch pads


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    blocks: list[int] = field(default_factory=list)  # where each block starts
    stages: list[str] = field(default_factory=list)  # the last map at each depth
    logits: list[str] = field(default_factory=list)  # the prediction first, then any auxiliary ones
    embedding: str | None = None  # what a later classifier reads, in place of probabilities
    pretrained: int = 0  # how many nodes belong to the backbone

    def add(self, name: str, layer: str, *inputs: str, pad: tuple[int, int] = (0, 0), **config: Any) -> str:
        self.nodes.append(Node(name, layer, inputs, config, pad))
        return name

    def start_block(self) -> None:
        self.blocks.append(len(self.nodes))

    def conv(
        self,
        name: str,
        x: str,
        filters: int | None,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        padding: str = "even",
        **config: Any,
    ) -> str:
        """A convolution, depthwise if it has no `filters`. `even` pads both sides alike at any stride."""
        height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
        pad = (height // 2, width // 2) if padding == "even" and stride > 1 else (0, 0)
        if padding == "even":
            padding = "valid" if stride > 1 else "same"
        config = {"kernel_size": (height, width), "strides": stride, "padding": padding, "use_bias": False} | config
        if filters is None:
            return self.add(name, "DepthwiseConv2D", x, pad=pad, **config)
        return self.add(name, "Conv2D", x, pad=pad, filters=filters, **config)

    def norm(self, name: str, x: str, activation: str | None = "relu", epsilon: float = 1e-5) -> str:
        x = self.add(name, "BatchNormalization", x, epsilon=epsilon, momentum=0.9)
        return self.activate(x, activation) if activation else x

    def activate(self, x: str, activation: str = "relu") -> str:
        return self.add(f"{x}.{activation}", "Activation", x, activation=activation)

    def cut(self, trained_layers: int | str) -> tuple[list[Node], list[Node]]:
        """The frozen nodes and the trained ones: `all`, `last-block` or the backbone's last so many."""
        if trained_layers == "all":
            start = 0
        elif trained_layers == "last-block":
            start = self.blocks[-1]
        else:
            start = max(0, self.pretrained - int(trained_layers))
        if start == 0:
            return [], self.nodes
        frozen, trained = self.nodes[:start], []
        names = {node.name for node in frozen}
        for node in self.nodes[start:]:
            # Pooling right after the cut has nothing to learn, and makes the cache smaller.
            if node.layer in WEIGHTLESS and names.issuperset(node.inputs):
                frozen.append(node)
                names.add(node.name)
            else:
                trained.append(node)
        return frozen, trained


def needs(nodes: Sequence[Node]) -> list[str]:
    """The tensors that these nodes read but do not make."""
    made = {node.name for node in nodes}
    return list(dict.fromkeys(name for node in nodes for name in node.inputs if name not in made))


def leading_to(nodes: Sequence[Node], outputs: Iterable[str]) -> list[Node]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if node.name in wanted:
            kept.append(node)
            wanted.update(node.inputs)
    return kept[::-1]
