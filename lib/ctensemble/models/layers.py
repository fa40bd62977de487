"""The few layers that Keras lacks."""

import math
from typing import Any

import keras
from keras import ops

PRETRAINED_GRID = 37  # DINOv2 learned its positions at 518 px, in patches of 14


@keras.saving.register_keras_serializable("ctensemble")
class Tokens(keras.Layer):
    """A grid of patches to a sequence that starts with the class token and knows its positions."""

    def build(self, shape: tuple) -> None:
        self.first = self.add_weight(shape=(1, 1, shape[-1]), initializer="zeros")
        self.positions = self.add_weight(shape=(1, 1 + PRETRAINED_GRID**2, shape[-1]), initializer="zeros")

    def call(self, patches: Any) -> Any:
        _, rows, columns, width = patches.shape
        grid = ops.reshape(self.positions[:, 1:], (1, PRETRAINED_GRID, PRETRAINED_GRID, width))
        grid = ops.cast(ops.image.resize(ops.cast(grid, "float32"), (rows, columns), "bicubic"), patches.dtype)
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
