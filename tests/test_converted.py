"""OpenVINO gives what Keras gives, and tells nobody."""

import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest

from ctensemble.models.converted import Converted
from ctensemble.models.device import device
from ctensemble.models.trace import Tracer
from ctensemble.training.job import seeded
from ctensemble.training.trunk import Trunk
from test_compiled import every_layer

layers, ops = keras.layers, keras.ops
PIXELS = np.random.default_rng(0).integers(0, 256, (7, 56, 56), np.uint8)


def frozen(base):
    """The network and weights of `base` under a head, with nothing left at a harmless zero or one."""
    random = np.random.default_rng(0)
    base.set_weights([one + random.uniform(0, 0.1, one.shape) for one in base.get_weights()])
    base.trainable = False
    network, weights = Tracer(keras.Sequential([base, layers.Dense(2)])).network()
    return replace(network, reduced=True), weights


def chain(*steps):
    return keras.Sequential([keras.Input((56, 56, 1)), layers.Rescaling(1 / 255), *steps])


def branching():
    pixels = keras.Input((56, 56, 1))
    x = layers.Conv2D(4, (3, 5), (2, 3), "same", activation="silu")(pixels / 255)
    first, second = ops.split(x, 2, -1)
    shared = layers.Conv2D(2, 3, padding="same", dilation_rate=2)
    x = layers.Concatenate(axis=1)([layers.Add()([shared(first), shared(second), first]), second])
    best, places = ops.top_k(layers.Flatten()(x), 5)
    return keras.Model(pixels, layers.Concatenate()([layers.BatchNormalization()(best), ops.cast(places, "float32")]))


def without_dropout():
    model = every_layer(2)
    return keras.Model(model.input, model.layers[-3].output)


MODELS = {
    "every backbone's layers": without_dropout,
    "branches and shared layers": branching,
    "unusual settings": lambda: chain(
        layers.Conv2D(4, 4, 2, "same", activation="gelu"),
        layers.DepthwiseConv2D(3, 2, "same", depth_multiplier=2),
        layers.DepthwiseConv2D(3, 2, "same"),
        layers.Conv2D(4, 1, groups=2),
        layers.BatchNormalization(axis=1),
        layers.BatchNormalization(scale=False),
        layers.SeparableConv2D(3, 3),
        layers.Activation("linear"),
        layers.Conv2D(3, 1),
        layers.Identity(),
    ),
}


@pytest.mark.parametrize("kind", MODELS)
def test_it_is_the_same_function(kind):
    with seeded(0):
        base = MODELS[kind]()
    [found], expected = Converted(*frozen(base), "float32")(PIXELS), np.asarray(base(PIXELS[..., None].astype("f")))
    np.testing.assert_allclose(found, expected, atol=1e-4 * max(1, abs(expected).max()))


class Offset(keras.Layer):
    def call(self, x):
        return keras.ops.sqrt(keras.ops.square(x + 1000)) - 1000


def test_a_layer_of_ones_own_keeps_its_precision():
    base = chain(layers.Conv2D(4, 3), Offset(), layers.Conv2D(4, 3))
    [found], expected = Converted(*frozen(base), "mixed_bfloat16")(PIXELS), np.asarray(base(PIXELS[..., None]))
    assert found.dtype.name == "bfloat16"
    np.testing.assert_allclose(found.astype("f"), expected, atol=0.03 * abs(expected).max())


def test_what_it_cannot_run_is_named_and_left_to_keras(capfd, monkeypatch):
    monkeypatch.setattr("ctensemble.training.trunk.device", lambda: replace(device(), precision="float32"))
    base = chain(layers.Conv2D(2, 3), layers.Lambda(lambda x: ops.erfinv(ops.tanh(x) / 2)))
    [found] = Trunk(*frozen(base))(PIXELS)
    assert "OpenVINO cannot run these frozen layers" in capfd.readouterr().err
    np.testing.assert_allclose(found, base(PIXELS[..., None]), atol=1e-5)


def test_it_loads_no_telemetry_opens_no_socket_and_leaves_no_file(tmp_path):
    script = """
import sys
from ctensemble.models.device import keras
from ctensemble.models.trace import Tracer
from ctensemble.models.converted import Converted
import numpy as np
layers = keras.layers
def refuse(event, _):
    assert not event.startswith(("socket.", "urllib.", "os.fork")), event
sys.addaudithook(refuse)
steps = [keras.Input((8, 8, 1)), layers.Conv2D(2, 3, trainable=False), layers.Flatten(), layers.Dense(2)]
Converted(*Tracer(keras.Sequential(steps)).network(), "float32")(np.zeros((2, 8, 8), np.uint8))
assert "openvino" in sys.modules and not [name for name in sys.modules if "openvino" in name and "telemetry" in name]
"""
    subprocess.run([sys.executable, "-c", script], check=True, env={"HOME": str(tmp_path)}, timeout=120)
    assert {path.name for path in tmp_path.iterdir()} <= {".keras", ".cache", ".config"}
