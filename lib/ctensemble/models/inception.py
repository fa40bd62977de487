"""InceptionV3, laid out and named as in timm's weight file."""

from ctensemble.models.graph import Graph

ROW, COLUMN = (1, 7), (7, 1)
Conv = tuple[str, int, int | tuple[int, int]]


def _chain(graph: Graph, block: str, x: str, *convs: Conv, stride: int = 1, padding: str = "same") -> str:
    """Convolutions in a row. `stride` and `padding` apply to the last."""
    for index, (branch, filters, kernel) in enumerate(convs, 1):
        name, last = block + branch, index == len(convs)
        x = graph.conv(f"{name}.conv", x, filters, kernel, stride if last else 1, padding if last else "same")
        x = graph.norm(f"{name}.bn", x, epsilon=1e-3)
    return x


def _numbered(branch: str, *shapes: tuple[int, int | tuple[int, int]]) -> list[Conv]:
    return [(f".{branch}_{index}", *shape) for index, shape in enumerate(shapes, 1)]


def _mixed(graph: Graph, name: str, x: str, branches: list[str], pool_filters: int) -> str:
    pooled = graph.add(f"{name}.pool", "AveragePooling2D", x, pad=(1, 1), pool_size=3, strides=1)
    pooled = _chain(graph, name, pooled, (".branch_pool", pool_filters, 1))
    return graph.add(name, "Concatenate", *branches, pooled)


def _reduction(graph: Graph, name: str, x: str, *branches: list[Conv]) -> str:
    graph.stages.append(x)
    graph.start_block()
    reduced = [_chain(graph, name, x, *branch, stride=2, padding="valid") for branch in branches]
    return graph.add(
        name, "Concatenate", *reduced, graph.add(f"{name}.pool", "MaxPooling2D", x, pool_size=3, strides=2)
    )


def inception_v3(graph: Graph, x: str) -> None:
    x = _chain(graph, "Conv2d_", x, ("1a_3x3", 32, 3), stride=2, padding="valid")
    x = _chain(graph, "Conv2d_", x, ("2a_3x3", 32, 3), padding="valid")
    x = _chain(graph, "Conv2d_", x, ("2b_3x3", 64, 3))
    x = graph.add("Pool1", "MaxPooling2D", x, pool_size=3, strides=2)
    x = _chain(graph, "Conv2d_", x, ("3b_1x1", 80, 1), ("4a_3x3", 192, 3), padding="valid")
    graph.stages.append(x)
    x = graph.add("Pool2", "MaxPooling2D", x, pool_size=3, strides=2)

    double = _numbered("branch3x3dbl", (64, 1), (96, 3), (96, 3))
    for name, pool_filters in ("Mixed_5b", 32), ("Mixed_5c", 64), ("Mixed_5d", 64):
        graph.start_block()
        plans: list[list[Conv]] = [[(".branch1x1", 64, 1)], _numbered("branch5x5", (48, 1), (64, 5)), double]
        x = _mixed(graph, name, x, [_chain(graph, name, x, *plan) for plan in plans], pool_filters)
    x = _reduction(graph, "Mixed_6a", x, [(".branch3x3", 384, 3)], double)

    for name, width in ("Mixed_6b", 128), ("Mixed_6c", 160), ("Mixed_6d", 160), ("Mixed_6e", 192):
        graph.start_block()
        plans = [
            [(".branch1x1", 192, 1)],
            _numbered("branch7x7", (width, 1), (width, ROW), (192, COLUMN)),
            _numbered("branch7x7dbl", (width, 1), (width, COLUMN), (width, ROW), (width, COLUMN), (192, ROW)),
        ]
        x = _mixed(graph, name, x, [_chain(graph, name, x, *plan) for plan in plans], 192)
    long = _numbered("branch7x7x3", (192, 1), (192, ROW), (192, COLUMN), (192, 3))
    x = _reduction(graph, "Mixed_7a", x, _numbered("branch3x3", (192, 1), (320, 3)), long)

    for name in "Mixed_7b", "Mixed_7c":
        graph.start_block()
        branches = [_chain(graph, name, x, (".branch1x1", 320, 1))]
        trunks = {
            ".branch3x3_2": _chain(graph, name, x, (".branch3x3_1", 384, 1)),
            ".branch3x3dbl_3": _chain(graph, name, x, *_numbered("branch3x3dbl", (448, 1), (384, 3))),
        }
        for fork, trunk in trunks.items():
            branches.append(_chain(graph, name, trunk, (f"{fork}a", 384, (1, 3))))
            branches.append(_chain(graph, name, trunk, (f"{fork}b", 384, (3, 1))))
        x = _mixed(graph, name, x, branches, 192)
    graph.stages.append(x)


def auxiliary_features(graph: Graph, size: int) -> str:
    """The side classifier's features. They start from random weights, since the file has none.

    Its two windows are 5 wide at 299 px, and shrink to fit smaller pictures.
    """
    side = (size - 43) // 16 + 1  # of Mixed_6e
    window = min(5, side)
    x = graph.add("AuxLogits.pool", "AveragePooling2D", "Mixed_6e", pool_size=window, strides=3)
    last = (".conv1", 768, min(5, (side - window) // 3 + 1))
    x = _chain(graph, "AuxLogits", x, (".conv0", 128, 1), last, padding="valid")
    return graph.add("AuxLogits.mean", "GlobalAveragePooling2D", x)
