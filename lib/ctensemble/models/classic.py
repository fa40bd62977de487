"""ResNet, DenseNet and VGG as in timm's weight files, and a stand-in. Each returns its last map at each depth."""

from collections.abc import Sequence

from ctensemble.models.blocks import conv, norm
from ctensemble.models.device import Tensor, keras


def _pooled(x: Tensor) -> Tensor:
    # After a ReLU nothing is below zero, so zero padding equals PyTorch's padding with minus infinity.
    return keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1, name="stem.pad")(x))


def resnet(x: Tensor, depths: Sequence[int], bottleneck: bool) -> list[Tensor]:
    stages = [norm(conv(x, "conv1", 64, 7, stride=2), "bn1")]
    x = _pooled(stages[0])
    for stage, depth in enumerate(depths):
        width = 64 * 2**stage
        for index in range(depth):
            name, stride, shortcut = f"layer{stage + 1}.{index}", 2 if stage and not index else 1, x
            convs = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                convs = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            if x.shape[-1] != convs[-1][0]:
                shortcut = norm(conv(x, f"{name}.downsample.0", convs[-1][0], 1, stride), f"{name}.downsample.1", None)
            for step, shape in enumerate(convs, 1):
                x = norm(conv(x, f"{name}.conv{step}", *shape), f"{name}.bn{step}", "relu" if convs[step:] else None)
            x = keras.layers.Activation("relu")(keras.layers.Add()([x, shortcut]))
        stages.append(x)
    return stages


def densenet(x: Tensor, depths: Sequence[int]) -> list[Tensor]:
    stages = [norm(conv(x, "features.conv0", 64, 7, stride=2), "features.norm0")]
    x = _pooled(stages[0])
    for stage, depth in enumerate(depths, 1):
        for index in range(1, depth + 1):
            name = f"features.denseblock{stage}.denselayer{index}"
            new = conv(norm(x, f"{name}.norm1"), f"{name}.conv1", 128)
            x = keras.layers.Concatenate()([x, conv(norm(new, f"{name}.norm2"), f"{name}.conv2", 32, 3)])
        name, last = f"features.transition{stage}", stage == len(depths)
        stages.append(x := norm(x, "features.norm5" if last else f"{name}.norm"))
        if not last:
            x = keras.layers.AveragePooling2D(2)(conv(x, f"{name}.conv", x.shape[-1] // 2))
    return stages


def vgg(x: Tensor, depths: Sequence[int]) -> list[Tensor]:
    stages, position = [], 0
    for width, depth in zip((64, 128, 256, 512, 512), depths, strict=True):
        for _ in range(depth):
            x = conv(x, f"features.{position}", width, 3, use_bias=True, activation="relu")
            position += 2
        stages.append(x := keras.layers.MaxPooling2D(2)(x))
        position += 1
    return stages


def stand_in(x: Tensor, widths: Sequence[int], kernel: int) -> list[Tensor]:
    """A network small enough for the demo to train in a moment."""
    stages = []
    for index, width in enumerate(widths):
        x = conv(x, f"block{index}.conv", width, 3 if index else kernel, stride=2 if index < 2 else 1)
        x = norm(x, f"block{index}.bn")
        stages.append(x := keras.layers.MaxPooling2D(2)(x) if index == 2 else x)
    return stages
