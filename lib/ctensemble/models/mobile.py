"""MobileNetV2 and EfficientNetV2-M, laid out and named as in timm's weight files."""

from ctensemble.models.blocks import conv, norm
from ctensemble.models.device import Tensor, keras

Convs = list[tuple[str, int | None, int, int]]  # name, filters, kernel, stride
Stage = tuple[str, int, int, int, int]  # kind, expansion, filters, depth, stride

MOBILENET_V2 = [
    ("separable", 1, 16, 1, 1),
    ("inverted", 6, 24, 2, 2),
    ("inverted", 6, 32, 3, 2),
    ("inverted", 6, 64, 4, 2),
    ("inverted", 6, 96, 3, 1),
    ("inverted", 6, 160, 3, 2),
    ("inverted", 6, 320, 1, 1),
]
EFFICIENTNET_V2_M = [
    ("plain", 1, 24, 3, 1),
    ("fused", 4, 48, 5, 2),
    ("fused", 4, 80, 5, 2),
    ("excited", 4, 160, 7, 2),
    ("excited", 6, 176, 14, 1),
    ("excited", 6, 304, 18, 2),
    ("excited", 6, 512, 5, 1),
]


def mobilenet_v2(x: Tensor) -> list[Tensor]:
    return _mobile(x, 32, MOBILENET_V2, "relu6", 1e-5, "even")


def efficientnet_v2_m(x: Tensor) -> list[Tensor]:
    return _mobile(x, 24, EFFICIENTNET_V2_M, "silu", 1e-3, "same")


def _mobile(x: Tensor, stem: int, plan: list[Stage], activation: str, epsilon: float, padding: str) -> list[Tensor]:
    x, stages = norm(conv(x, "conv_stem", stem, 3, 2, padding), "bn1", activation, epsilon), []
    for number, (kind, expansion, filters, depth, first_stride) in enumerate(plan):
        stages += [x] * (first_stride > 1)
        for index in range(depth):
            name, shortcut, channels = f"blocks.{number}.{index}", x, x.shape[-1]
            stride, wide = 1 if index else first_stride, channels * expansion
            inverted: Convs = [("conv_pw", wide, 1, 1), ("conv_dw", None, 3, stride), ("conv_pwl", filters, 1, 1)]
            kinds: dict[str, Convs] = {
                "plain": [("conv", filters, 3, stride)],
                "separable": [("conv_dw", None, 3, stride), ("conv_pw", filters, 1, 1)],
                "fused": [("conv_exp", wide, 3, stride), ("conv_pwl", filters, 1, 1)],
            }
            convs = kinds.get(kind, inverted)
            for step, (part, width, kernel, step_stride) in enumerate(convs, 1):
                x = conv(x, f"{name}.{part}", width, kernel, step_stride, padding)
                x = norm(x, f"{name}.bn{step}", activation if convs[step:] or kind == "plain" else None, epsilon)
                if kind == "excited" and part == "conv_dw":
                    x = _squeeze_and_excite(x, f"{name}.se", channels // 4)
            if stride == 1 and channels == filters:
                x = keras.layers.Add()([x, shortcut])
    return [*stages, norm(conv(x, "conv_head", 1280), "bn2", activation, epsilon)]


def _squeeze_and_excite(x: Tensor, name: str, narrow: int) -> Tensor:
    gate = keras.layers.GlobalAveragePooling2D(keepdims=True)(x)
    gate = conv(gate, f"{name}.conv_reduce", narrow, use_bias=True, activation="silu")
    gate = conv(gate, f"{name}.conv_expand", x.shape[-1], use_bias=True, activation="sigmoid")
    return keras.layers.Multiply()([x, gate])
