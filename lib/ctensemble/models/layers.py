"""The few layers that Keras lacks."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

PRETRAINED_GRID = 37  # DINOv2 learned its positions at 518 px, in patches of 14


def bicubic(old: int, new: int, like: str) -> np.ndarray:
    """The matrix that resizes one axis, by Keys's cubic. TensorFlow's own resizing has no GPU or XLA kernel.

    `torch` has a = −0.75 and repeats the edge. `tensorflow` has a = −0.5, drops what lies outside, and rounds.
    """
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    a, centres = (-0.75, centres) if like == "torch" else (-0.5, np.round(centres * 1024) / 1024)
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    far = np.abs(taps - centres[:, None])
    weights = np.where(far <= 1, ((a + 2) * far - a - 3) * far**2 + 1, a * (((far - 5) * far + 8) * far - 4))
    if like != "torch":
        weights *= (taps >= 0) & (taps < old)
    matrix = np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1)])
    return (matrix / matrix.sum(1, keepdims=True)).astype(np.float32)


@keras.saving.register_keras_serializable("ctensemble")
class Tokens(keras.Layer):
    """A grid of patches to a sequence that starts with the class token and knows its positions.

    The weights expect `torch`'s resizing. Run folders from before 0.3.0 name none, and had `tensorflow`'s.
    """

    def __init__(self, resizing: str = "tensorflow", **options: Any) -> None:
        super().__init__(**options)
        self.resizing = resizing

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"resizing": self.resizing}

    def build(self, shape: tuple) -> None:
        self.first = self.add_weight(shape=(1, 1, shape[-1]), initializer="zeros")
        self.positions = self.add_weight(shape=(1, 1 + PRETRAINED_GRID**2, shape[-1]), initializer="zeros")

    def call(self, patches: Any) -> Any:
        _, rows, columns, width = patches.shape
        grid = ops.reshape(self.positions[:, 1:], (1, PRETRAINED_GRID, PRETRAINED_GRID, width))
        down, across = (bicubic(PRETRAINED_GRID, side, self.resizing) for side in (rows, columns))
        grid = ops.einsum("ri,bijw->brjw", down, ops.cast(grid, "float32"))
        grid = ops.cast(ops.einsum("cj,brjw->brcw", across, grid), patches.dtype)
        tokens = ops.reshape(patches + grid, (-1, rows * columns, width))
        return ops.concatenate([ops.zeros_like(tokens[:, :1]) + self.first + self.positions[:, :1], tokens], axis=1)


@keras.saving.register_keras_serializable("ctensemble")
class PatchGrid(keras.Layer):
    """A sequence of tokens back to a feature map, without the class token."""

    def call(self, tokens: Any) -> Any:
        side = math.isqrt(tokens.shape[1] - 1)
        return ops.reshape(tokens[:, 1:], (-1, side, side, tokens.shape[-1]))


@keras.saving.register_keras_serializable("ctensemble")
class SelfAttention(keras.Layer):
    """Attention over queries, keys and values that are already projected."""

    def __init__(self, heads: int, **options: Any) -> None:
        super().__init__(**options)
        self.heads = heads

    def call(self, parts: list) -> Any:
        _, length, width = parts[0].shape
        split = (-1, length, self.heads, width // self.heads)
        query, key, value = (ops.transpose(ops.reshape(part, split), (0, 2, 1, 3)) for part in parts)
        attention = ops.softmax(ops.matmul(query * split[-1] ** -0.5, ops.swapaxes(key, -1, -2)))
        return ops.reshape(ops.transpose(ops.matmul(attention, value), (0, 2, 1, 3)), (-1, length, width))


@keras.saving.register_keras_serializable("ctensemble")
class Scale(keras.Layer):
    """A learned factor for each channel."""

    def build(self, shape: tuple) -> None:
        self.factors = self.add_weight(shape=shape[-1:], initializer="ones")

    def call(self, x: Any) -> Any:
        return x * self.factors
