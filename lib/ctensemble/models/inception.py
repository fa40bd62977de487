"""InceptionV3, laid out and named as in timm's weight file."""

from ctensemble.models.blocks import conv, norm
from ctensemble.models.device import Tensor, keras

ROW, COLUMN = (1, 7), (7, 1)
Conv = tuple[str, int, int | tuple[int, int]]


def _chain(x: Tensor, block: str, *convs: Conv, stride: int = 1, padding: str = "same") -> Tensor:
    """Convolutions in a row. `stride` and `padding` apply to the last."""
    for index, (branch, filters, kernel) in enumerate(convs, 1):
        name, last = block + branch, index == len(convs)
        x = conv(x, f"{name}.conv", filters, kernel, stride if last else 1, padding if last else "same")
        x = norm(x, f"{name}.bn", epsilon=1e-3)
    return x


def _numbered(branch: str, *shapes: tuple[int, int | tuple[int, int]]) -> list[Conv]:
    return [(f".{branch}_{index}", *shape) for index, shape in enumerate(shapes, 1)]


def _mixed(x: Tensor, name: str, branches: list[Tensor], pool_filters: int) -> Tensor:
    pooled = keras.layers.AveragePooling2D(3, 1)(keras.layers.ZeroPadding2D(1, name=f"{name}.pad")(x))
    return keras.layers.Concatenate()([*branches, _chain(pooled, name, (".branch_pool", pool_filters, 1))])


def _reduction(x: Tensor, name: str, *branches: list[Conv]) -> Tensor:
    reduced = [_chain(x, name, *branch, stride=2, padding="valid") for branch in branches]
    return keras.layers.Concatenate()([*reduced, keras.layers.MaxPooling2D(3, 2)(x)])


def inception_v3(x: Tensor) -> list[Tensor]:
    x = _chain(x, "Conv2d_", ("1a_3x3", 32, 3), stride=2, padding="valid")
    x = _chain(x, "Conv2d_", ("2a_3x3", 32, 3), padding="valid")
    x = keras.layers.MaxPooling2D(3, 2)(_chain(x, "Conv2d_", ("2b_3x3", 64, 3)))
    stages = [_chain(x, "Conv2d_", ("3b_1x1", 80, 1), ("4a_3x3", 192, 3), padding="valid")]
    x = keras.layers.MaxPooling2D(3, 2)(stages[0])

    double = _numbered("branch3x3dbl", (64, 1), (96, 3), (96, 3))
    for name, pool_filters in ("Mixed_5b", 32), ("Mixed_5c", 64), ("Mixed_5d", 64):
        plans: list[list[Conv]] = [[(".branch1x1", 64, 1)], _numbered("branch5x5", (48, 1), (64, 5)), double]
        x = _mixed(x, name, [_chain(x, name, *plan) for plan in plans], pool_filters)
    stages.append(x)
    x = _reduction(x, "Mixed_6a", [(".branch3x3", 384, 3)], double)

    for name, width in ("Mixed_6b", 128), ("Mixed_6c", 160), ("Mixed_6d", 160), ("Mixed_6e", 192):
        plans = [
            [(".branch1x1", 192, 1)],
            _numbered("branch7x7", (width, 1), (width, ROW), (192, COLUMN)),
            _numbered("branch7x7dbl", (width, 1), (width, COLUMN), (width, ROW), (width, COLUMN), (192, ROW)),
        ]
        x = _mixed(x, name, [_chain(x, name, *plan) for plan in plans], 192)
    stages.append(x)
    long = _numbered("branch7x7x3", (192, 1), (192, ROW), (192, COLUMN), (192, 3))
    x = _reduction(x, "Mixed_7a", _numbered("branch3x3", (192, 1), (320, 3)), long)

    for name in "Mixed_7b", "Mixed_7c":
        branches = [_chain(x, name, (".branch1x1", 320, 1))]
        trunks = {
            ".branch3x3_2": _chain(x, name, (".branch3x3_1", 384, 1)),
            ".branch3x3dbl_3": _chain(x, name, *_numbered("branch3x3dbl", (448, 1), (384, 3))),
        }
        for fork, trunk in trunks.items():
            branches += [_chain(trunk, name, (f"{fork}a", 384, (1, 3))), _chain(trunk, name, (f"{fork}b", 384, (3, 1)))]
        x = _mixed(x, name, branches, 192)
    return [*stages, x]


def auxiliary_features(x: Tensor) -> Tensor:
    """The side classifier's features, from the last depth but one. The weight file has none, so they start at random.

    Its two windows are 5 wide at 299 px, and shrink to fit smaller pictures.
    """
    x = keras.layers.AveragePooling2D(min(5, x.shape[1]), 3)(x)
    x = _chain(x, "AuxLogits", (".conv0", 128, 1), (".conv1", 768, min(5, x.shape[1])), padding="valid")
    return keras.layers.GlobalAveragePooling2D()(x)
