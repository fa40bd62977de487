"""MobileNetV2 and EfficientNetV2-M, laid out and named as in timm's weight files."""

from dataclasses import dataclass

from ctensemble.models.graph import Graph

Convs = list[tuple[str, int | None, int, int]]  # name, filters, kernel, stride


@dataclass(frozen=True)
class Stage:
    kind: str
    expansion: int
    filters: int
    depth: int
    stride: int


@dataclass(frozen=True)
class Family:
    stem: int
    stages: tuple[Stage, ...]
    activation: str
    epsilon: float
    padding: str


MOBILENET_V2 = Family(
    32,
    (
        Stage("separable", 1, 16, 1, 1),
        Stage("inverted", 6, 24, 2, 2),
        Stage("inverted", 6, 32, 3, 2),
        Stage("inverted", 6, 64, 4, 2),
        Stage("inverted", 6, 96, 3, 1),
        Stage("inverted", 6, 160, 3, 2),
        Stage("inverted", 6, 320, 1, 1),
    ),
    "relu6",
    1e-5,
    "even",
)
EFFICIENTNET_V2_M = Family(
    24,
    (
        Stage("plain", 1, 24, 3, 1),
        Stage("fused", 4, 48, 5, 2),
        Stage("fused", 4, 80, 5, 2),
        Stage("excited", 4, 160, 7, 2),
        Stage("excited", 6, 176, 14, 1),
        Stage("excited", 6, 304, 18, 2),
        Stage("excited", 6, 512, 5, 1),
    ),
    "silu",
    1e-3,
    "same",
)


def mobile(graph: Graph, x: str, family: Family) -> None:
    def unit(conv: str, norm: str, x: str, filters: int | None, kernel: int, stride: int, active: bool = True) -> str:
        x = graph.conv(conv, x, filters, kernel, stride, family.padding)
        return graph.norm(norm, x, family.activation if active else None, family.epsilon)

    x, channels = unit("conv_stem", "bn1", x, family.stem, 3, 2), family.stem
    for number, stage in enumerate(family.stages):
        if stage.stride > 1:
            graph.stages.append(x)
        for index in range(stage.depth):
            graph.start_block()
            name, shortcut = f"blocks.{number}.{index}", x
            stride, wide = 1 if index else stage.stride, channels * stage.expansion
            inverted: Convs = [("conv_pw", wide, 1, 1), ("conv_dw", None, 3, stride), ("conv_pwl", stage.filters, 1, 1)]
            plans: dict[str, Convs] = {
                "plain": [("conv", stage.filters, 3, stride)],
                "separable": [("conv_dw", None, 3, stride), ("conv_pw", stage.filters, 1, 1)],
                "fused": [("conv_exp", wide, 3, stride), ("conv_pwl", stage.filters, 1, 1)],
            }
            convs = plans.get(stage.kind, inverted)
            for step, (conv, filters, kernel, step_stride) in enumerate(convs, 1):
                active = step < len(convs) or stage.kind == "plain"
                x = unit(f"{name}.{conv}", f"{name}.bn{step}", x, filters, kernel, step_stride, active)
                if stage.kind == "excited" and conv == "conv_dw":
                    x = _squeeze_and_excite(graph, f"{name}.se", x, channels // 4, wide)
            if stride == 1 and channels == stage.filters:
                x = graph.add(f"{name}.add", "Add", x, shortcut)
            channels = stage.filters
    graph.stages.append(unit("conv_head", "bn2", x, 1280, 1, 1))


def _squeeze_and_excite(graph: Graph, name: str, x: str, narrow: int, wide: int) -> str:
    gate = graph.add(f"{name}.mean", "GlobalAveragePooling2D", x, keepdims=True)
    gate = graph.conv(f"{name}.conv_reduce", gate, narrow, use_bias=True, activation="silu")
    gate = graph.conv(f"{name}.conv_expand", gate, wide, use_bias=True, activation="sigmoid")
    return graph.add(name, "Multiply", x, gate)
