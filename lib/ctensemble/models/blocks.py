"""The pieces that the backbones share. A layer is named as the weight file names its tensors."""

import zlib
from typing import Any

from ctensemble.models.device import Tensor, keras


def conv(
    x: Tensor,
    name: str,
    filters: int | None,
    kernel: int | tuple[int, int] = 1,
    stride: int = 1,
    padding: str = "even",
    **options: Any,
) -> Tensor:
    """A convolution, depthwise if it has no `filters`. `even` pads both sides alike at any stride, as PyTorch does."""
    if padding == "even":
        padding = "valid" if stride > 1 else "same"
        if stride > 1 and isinstance(kernel, int) and kernel > 1:
            x = keras.layers.ZeroPadding2D(kernel // 2, name=f"{name}.pad")(x)
    start = keras.initializers.HeNormal(seed=zlib.crc32(name.encode()) // 2)
    options = {"strides": stride, "padding": padding, "use_bias": False, "name": name} | options
    if filters is None:
        return keras.layers.DepthwiseConv2D(kernel, depthwise_initializer=start, **options)(x)
    return keras.layers.Conv2D(filters, kernel, kernel_initializer=start, **options)(x)


def norm(x: Tensor, name: str, activation: str | None = "relu", epsilon: float = 1e-5) -> Tensor:
    x = keras.layers.BatchNormalization(epsilon=epsilon, momentum=0.9, name=name)(x)
    return keras.layers.Activation(activation, name=f"{name}.{activation}")(x) if activation else x
