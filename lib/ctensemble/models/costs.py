"""What one picture costs a network, read from its shapes alone."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ctensemble.models.network import PIXELS, Network, Node
from ctensemble.models.weights import Weights


class Costs(NamedTuple):
    """Multiplications and additions on the way forward, and numbers held."""

    frozen: int
    tail: int
    convolutions: int  # in the tail
    values: int  # that the tail makes
    cut: list[tuple[int, ...]]
    outputs: int


def costs_of(network: Network, shapes: Mapping[str, tuple], weights: Weights) -> Costs:
    shapes = {PIXELS: (None, network.size, network.size, 1), **shapes}
    own = {name: tuple(side or 1 for side in shape[1:]) for name, shape in shapes.items()}

    def operations(nodes: Sequence[Node]) -> int:
        """Each weight of a kernel is used once at each position."""
        kernels = (sum(one.size for one in weights.get(node.layer, []) if one.ndim > 1) for node in nodes)
        return sum(2 * size * math.prod(own[node.outputs[0]][:-1]) for size, node in zip(kernels, nodes, strict=True))

    return Costs(
        operations(network.frozen),
        operations(network.tail),
        operations([node for node in network.tail if "Conv" in node.layer]),
        sum(math.prod(own[name]) for node in network.tail for name in node.outputs),
        [own[name] for name in network.cut],
        sum(math.prod(own[name]) for name in network.outputs),
    )
