"""ResNet, DenseNet and VGG, laid out and named as in timm's weight files."""

from collections.abc import Sequence

from ctensemble.models.graph import Graph


def _stem(graph: Graph, x: str, conv: str, norm: str, filters: int) -> str:
    x = graph.norm(norm, graph.conv(conv, x, filters, 7, stride=2))
    graph.stages.append(x)
    # After a ReLU nothing is below zero, so zero padding equals PyTorch's padding with minus infinity.
    return graph.add("stem.pool", "MaxPooling2D", x, pad=(1, 1), pool_size=3, strides=2)


def resnet(graph: Graph, x: str, depths: Sequence[int], bottleneck: bool) -> None:
    x, channels = _stem(graph, x, "conv1", "bn1", 64), 64
    for stage, depth in enumerate(depths):
        width = 64 * 2**stage
        for index in range(depth):
            graph.start_block()
            name, stride = f"layer{stage + 1}.{index}", 2 if stage and not index else 1
            convs = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                convs = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            shortcut = x
            if channels != convs[-1][0]:
                channels = convs[-1][0]
                shortcut = graph.conv(f"{name}.downsample.0", x, channels, 1, stride)
                shortcut = graph.norm(f"{name}.downsample.1", shortcut, None)
            for step, conv in enumerate(convs, 1):
                x = graph.conv(f"{name}.conv{step}", x, *conv)
                x = graph.norm(f"{name}.bn{step}", x, "relu" if step < len(convs) else None)
            x = graph.activate(graph.add(f"{name}.add", "Add", x, shortcut))
        graph.stages.append(x)


def densenet(graph: Graph, x: str, depths: Sequence[int]) -> None:
    x, channels = _stem(graph, x, "features.conv0", "features.norm0", 64), 64
    for stage, depth in enumerate(depths, 1):
        for index in range(1, depth + 1):
            graph.start_block()
            name = f"features.denseblock{stage}.denselayer{index}"
            new = graph.conv(f"{name}.conv1", graph.norm(f"{name}.norm1", x), 128)
            new = graph.conv(f"{name}.conv2", graph.norm(f"{name}.norm2", new), 32, 3)
            x, channels = graph.add(f"{name}.concat", "Concatenate", x, new), channels + 32
        name, last = f"features.transition{stage}", stage == len(depths)
        x = graph.norm("features.norm5" if last else f"{name}.norm", x)
        graph.stages.append(x)
        if not last:
            channels //= 2
            x = graph.add(f"{name}.pool", "AveragePooling2D", graph.conv(f"{name}.conv", x, channels), pool_size=2)


def vgg(graph: Graph, x: str, depths: Sequence[int]) -> None:
    position = 0
    for width, depth in zip((64, 128, 256, 512, 512), depths, strict=True):
        graph.start_block()
        for _ in range(depth):
            x = graph.conv(f"features.{position}", x, width, 3, use_bias=True, activation="relu")
            position += 2
        x = graph.add(f"features.{position}", "MaxPooling2D", x, pool_size=2)
        position += 1
        graph.stages.append(x)
