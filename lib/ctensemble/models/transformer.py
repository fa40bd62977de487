"""DINOv2, a self-supervised vision transformer, laid out and named as in its weight file."""

from ctensemble.models.blocks import conv
from ctensemble.models.device import Tensor, keras


def dinov2(x: Tensor, width: int, depth: int, heads: int) -> list[Tensor]:
    from ctensemble.models.layers import PatchGrid, Scale, SelfAttention, Tokens

    layers, stages = keras.layers, []
    x = conv(x, "embeddings.patch_embeddings.projection", width, 14, 14, "valid", use_bias=True)
    x = Tokens("torch", name="embeddings")(x)
    for index in range(depth):
        name = f"encoder.layer.{index}"
        new = layers.LayerNormalization(epsilon=1e-6, name=f"{name}.norm1")(x)
        parts = [layers.Dense(width, name=f"{name}.attention.attention.{part}")(new) for part in _PARTS]
        new = layers.Dense(width, name=f"{name}.attention.output.dense")(SelfAttention(heads)(parts))
        x = layers.Add()([x, Scale(name=f"{name}.layer_scale1")(new)])
        new = layers.LayerNormalization(epsilon=1e-6, name=f"{name}.norm2")(x)
        new = layers.Dense(width, name=f"{name}.mlp.fc2")(layers.Dense(4 * width, "gelu", name=f"{name}.mlp.fc1")(new))
        x = layers.Add()([x, Scale(name=f"{name}.layer_scale2")(new)])
        if index == depth - 1:
            x = layers.LayerNormalization(epsilon=1e-6, name="layernorm")(x)
        if index % 3 == 2:
            stages.append(PatchGrid()(x))
    return stages


_PARTS = ("query", "key", "value")
