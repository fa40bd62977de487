"""Ready-made networks. Run folders of format 1 name these and their layers, so neither may change."""

from collections.abc import Sequence

from ctensemble.errors import InputError, unknown
from ctensemble.models.backbones import backbone
from ctensemble.models.blocks import conv, norm
from ctensemble.models.device import Model, keras
from ctensemble.models.inception import auxiliary_features
from ctensemble.models.trace import FEATURES

POOLINGS = ("average", "flatten", "depths")
EVERY_DEPTH = 99


def classifier(
    name: str,
    classes: int,
    *,
    image_size: int,
    trained_layers: int | str = 0,
    pooling: str = "average",  # `depths` averages the last three
    dense: Sequence[int] = (),
    dropout: float = 0.0,
    l2: float = 0.0,
    auxiliary: bool = False,  # Inception's side loss, where all its layers train
    mirror: bool = False,  # average the pooled features of each slice and its mirror image
    embeds: bool = False,  # also hand the pooled features on
    pretrained: bool = True,
) -> Model:
    if pooling not in POOLINGS:
        raise unknown("`pooling`", pooling, POOLINGS)
    layers, base = keras.layers, backbone(name, image_size, trained_layers, 3, pretrained)
    pool = layers.Flatten() if pooling == "flatten" else layers.GlobalAveragePooling2D()
    pooled = layers.Concatenate()([pool(x) for x in base.outputs]) if pooling == "depths" else pool(base.outputs[-1])
    if mirror:
        pooled = (pooled + keras.Model(base.input, pooled)(keras.ops.flip(base.input, 2))) / 2
    x, penalty = pooled, keras.regularizers.L2(l2) if l2 else None
    for index, units in enumerate(dense):
        x = layers.Dense(units, "relu", kernel_regularizer=penalty, name=f"head.dense{index}")(x)
    logits = layers.Dense(classes, name="head.logits")(layers.Dropout(dropout)(x) if dropout else x)
    if embeds:
        return keras.Model(base.input, {"logits": logits, FEATURES: pooled})
    if auxiliary and name == "inception_v3" and trained_layers == "all":
        logits = [logits, layers.Dense(classes, name="AuxLogits.logits")(auxiliary_features(base.outputs[-2]))]
    return keras.Model(base.input, logits)


def unet(name: str, classes: int, *, size: int, widths: Sequence[int], pretrained: bool = True) -> Model:
    """`widths` are the decoder's, from the deepest map upwards."""
    if size % 32:
        raise InputError(f"`segmenter_size` must be a multiple of 32, not {size}.")
    encoder = backbone(name, size, depths=EVERY_DEPTH, pretrained=pretrained)
    x, skips = encoder.outputs[-1], [*encoder.outputs[-2::-1], encoder.get_layer("normalise").output]
    if len(widths) != len(skips):
        raise InputError(f"`segmenter_widths` needs {len(skips)} numbers for {name}, not {len(widths)}.")
    for depth, (skip, width) in enumerate(zip(skips, widths, strict=True)):
        x = keras.layers.Concatenate()([keras.layers.UpSampling2D()(x), skip])
        for step in 1, 2:
            x = norm(conv(x, f"up{depth}.conv{step}", width, 3), f"up{depth}.bn{step}")
    return keras.Model(encoder.input, conv(x, "mask.logits", classes, use_bias=True))


def recurrent(classes: int, cells: list[str], size: int, steps: int, layers: int, units: int) -> Model:
    """As format 1 had them."""
    pixels, features = keras.Input((size, size, 1)), {}
    sequence = keras.layers.Reshape((steps, -1))(keras.layers.Rescaling(1 / 127.5, -1)(pixels))
    for cell in cells:
        x, kind = sequence, getattr(keras.layers, "SimpleRNN" if cell == "rnn" else cell.upper())
        for depth in range(1, layers + 1):
            x = kind(units, return_sequences=True, name=f"{cell}{depth}")(x)
        features[cell] = keras.layers.GlobalAveragePooling1D()(x)
    heads = {cell: keras.layers.Dense(classes, name=f"{cell}.logits")(x) for cell, x in features.items()}
    return keras.Model(pixels, heads | {FEATURES: keras.ops.concatenate(list(features.values()), -1)})
