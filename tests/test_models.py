"""A member is any Keras model."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from ctensemble import InputError, Member, Schedule, backbone, cross_predict, load_run, predict, save_run, split
from ctensemble.models import heat
from ctensemble.models.device import device, keras
from ctensemble.models.trace import Tracer
from ctensemble.runs.scoring import ensemble_maps, heat_method, score_cohort
from ctensemble.training.job import Start, seeded
from ctensemble.training.learner import tail
from ctensemble.training.trunk import Trunk
from factories import CLASSES, TINY, command, phantom_cohort

layers = keras.layers
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 80, 80), np.uint8)


def application(name, nested, classes):
    base = getattr(keras.applications, name)(weights=None, include_top=False, input_shape=(80, 80, 3))
    for layer in base.layers[:-8]:
        layer.trainable = False
    for layer in base.layers:  # as if it had been trained: untrained statistics would hide a wrong folding
        if isinstance(layer, layers.BatchNormalization | layers.Normalization):
            layer.set_weights([np.random.uniform(0.5, 1, w.shape) if w.shape else w for w in layer.get_weights()])
            getattr(layer, "finalize_state", bool)()
    head = [layers.GlobalAveragePooling2D(), layers.Dense(classes)]
    return keras.Sequential([base, *head]) if nested else keras.Model(base.input, head[1](head[0](base.output)))


@pytest.mark.parametrize(
    ("name", "nested", "cut", "cached"),
    [
        ("DenseNet121", True, 2, 0.95),
        ("ResNet50", False, 2, 0.9),
        ("MobileNetV3Small", True, 2, 0.9),
        ("Xception", False, 2, 0.9),
        ("ConvNeXtTiny", True, 1, 0.8),
        ("EfficientNetB0", True, None, 0.1),  # it drops blocks at random, from its third on
    ],
)
def test_an_application_cut_in_two_is_the_same_function(name, nested, cut, cached, monkeypatch):
    monkeypatch.setattr("ctensemble.models.trace.REDUCED_FROM", np.inf)
    with seeded(0):
        model = application(name, nested, 2)
    network, weights = Tracer(model).network()
    assert cut in (len(network.cut), None)
    assert cached < len(network.frozen) / len(network.nodes) < (1 if cut else 0.3)
    tensors = [tensor[:3] for tensor in Trunk(network, weights)(PIXELS)]
    expected = np.asarray(model(PIXELS[..., None].repeat(3, -1).astype("f")))
    found = tail(network, tensors, weights)(tensors)
    np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())
    assert network.parameters == (model.count_params(), sum(np.prod(w.shape) for w in model.trainable_weights))


def test_a_large_network_takes_the_devices_precision_except_for_its_logits(monkeypatch):
    half = replace(device(), precision="mixed_bfloat16")
    monkeypatch.setattr("ctensemble.training.trunk.device", lambda: half)
    hidden = [layers.Dense(1000, trainable=False), layers.Dense(8), layers.Dense(8, dtype="float16")]
    network, weights = Tracer(plain(*hidden, layers.Dense(2))).network()
    cached = Trunk(network, weights)(PIXELS[:, :32, :32])
    dense = [layer for layer in tail(network, cached, weights).layers if isinstance(layer, layers.Dense)]
    assert cached[0].dtype.name == "bfloat16"
    assert [layer.compute_dtype for layer in dense] == ["bfloat16", "float16", "float32"]


def frozen_base():
    base = keras.Sequential([keras.Input((32, 32, 1)), layers.Conv2D(4, 3), layers.Dropout(0.5), layers.Conv2D(4, 3)])
    base.trainable = False
    return base


@pytest.mark.parametrize(
    ("front", "options", "cached"),
    [
        (layers.Identity, {}, 1),
        (layers.Identity, {"training": False}, 2),
        (layers.RandomFlip, {}, 0),
        (partial(layers.GaussianNoise, 1), {"training": False}, 0),
        (lambda: layers.Lambda(lambda x: x + keras.random.normal((1,)), output_shape=(32, 32, 1)), {}, 0),
        (lambda: layers.Lambda(lambda x: x / 255), {"training": False}, 2),
    ],
)
def test_nothing_after_a_random_layer_is_cached(front, options, cached):
    pixels = keras.Input((32, 32, 1))
    logits = layers.Dense(2)(layers.Flatten()(frozen_base()(front()(pixels), **options)))
    network, _ = Tracer(keras.Model(pixels, logits)).network()
    assert sum("Conv2D" in node.layer for node in network.frozen) == cached


def test_a_part_that_is_called_for_inference_stays_so_while_the_rest_trains():
    pixels, base = keras.Input((32, 32, 1)), frozen_base()
    base.trainable = True
    features = layers.Flatten()(base(pixels, training=False))
    network, weights = Tracer(keras.Model(pixels, [features, layers.Dropout(0.5)(features)])).network()
    steady, dropped = np.hsplit(
        np.asarray(tail(network, x := [PIXELS[:, :32, :32, None]], weights)(x, training=True)), 2
    )
    assert (steady != 0).all() and 0.4 < (dropped == 0).mean() < 0.6


def plain(*end, shape=(32, 32, 1)):
    return keras.Sequential([keras.Input(shape), layers.Rescaling(1 / 255), layers.Flatten(), *end])


class Subclassed(keras.Model):
    """As people write them: no `get_config`, no `**kwargs`, and a layer for an argument."""

    def __init__(self, hidden, classes):
        super().__init__()
        self.hidden, self.top = hidden, layers.Dense(classes)

    def call(self, x):
        return self.top(self.hidden(x))


ENDINGS = {
    "softmax": lambda: plain(layers.Dense(2, "softmax")),
    "softmax layer": lambda: plain(layers.Dense(2), layers.Softmax(), shape=(32, 32, 3)),
    "sigmoid": lambda: plain(layers.Dense(1), layers.Activation("sigmoid")),
    "subclassed": lambda: plain(Subclassed(layers.Dense(4, "tanh", trainable=False), 2), layers.Softmax()),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_model_that_ends_in_probabilities_keeps_them_and_gets_saliency(ending):
    models, cohort = [], phantom_cohort(16, 2)
    member = Member(
        "mine", lambda classes: models.append(ENDINGS[ending]()) or models[0], Schedule(epochs=1, learning_rate=1e-12)
    )
    predictions = cross_predict([member], cohort, split(cohort, 1))
    pixels = cohort.images(32).pixels(cohort.rows(predictions.table["image"]))
    expected = models[0](pixels[..., None].repeat(models[0].input_shape[-1], -1).astype("f"))
    np.testing.assert_allclose(predictions.probabilities[:, 1], np.asarray(expected)[:, -1], atol=1e-5)
    [fit] = predictions.parts.values()
    assert heat.method_for(fit.network) == heat.SALIENCY
    assert heat.Explainer(fit.network, fit.weights()).maps({}, pixels[:1], [0], "Grad-CAM").max() == 1


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda classes: keras.Sequential([layers.Dense(2)]), "no stated input"),
        (lambda classes: plain(layers.Dense(2), shape=(32, 32, 4)), "one channel or three"),
        (lambda classes: plain(layers.Dense(5)), r"shape \(5,\). End it in Dense\(2\)"),
        (lambda classes: plain(layers.Dense(2, trainable=False)), "nothing to train"),
        (plain(layers.Dense(2)), "needs a function"),
    ],
)
def test_a_model_that_cannot_be_a_member_is_refused_in_plain_words(build, cause):
    with pytest.raises(InputError, match=cause):
        Start.of(Member("mine", build), CLASSES)


def test_an_optimiser_from_compile_is_not_dropped_in_silence(capfd):
    model = plain(layers.Dense(2))
    model.compile("sgd")
    Start.of(Member("mine", lambda classes: model), CLASSES)
    assert "trains by its Schedule" in capfd.readouterr().err


def test_the_key_is_the_model_and_not_its_name():
    def key(units=4, activation="relu", scale=1):
        def build(classes):
            model = plain(layers.Dense(units, activation), layers.Dense(classes))
            model.set_weights([scale * array for array in model.get_weights()])
            return model

        return Start.of(Member("mine", build), CLASSES).key

    assert key() == key()
    assert len({key(), key(units=5), key(activation="tanh"), key(scale=2)}) == 4


def test_an_oblong_model_with_operations_and_a_shared_layer_is_saved_and_predicts(tmp_path):
    def build(classes):
        pixels, shared = keras.Input((24, 40, 3)), layers.Conv2D(4, 3, activation="relu")
        maps = shared(pixels / 255) + shared(keras.ops.flip(pixels, 2)[:, :, :, ::-1] / 255)
        return keras.Model(pixels, layers.Dense(classes)(keras.ops.max(maps, axis=(1, 2))))

    cohort = phantom_cohort(16, 2)
    run = load_run(save_run(cross_predict([Member("mine", build)], cohort, split(cohort, 1)), tmp_path).folder)
    rows = cohort.rows(run.tested.table["image"])
    np.testing.assert_allclose(score_cohort(run, cohort)[0, rows], run.tested.probabilities, atol=1e-5)
    assert heat_method(run) == "Grad-CAM"
    assert ensemble_maps(run, run.headline_folds[0], cohort, rows[:1], [0])["mine"].shape == (1, heat.SIZE, heat.SIZE)


def test_a_backbone_keeps_its_function_through_a_file(tmp_path):
    model = backbone("tiny_c", 80)
    model.save(tmp_path / "mine.keras")
    again = backbone(tmp_path / "mine.keras", 80, "last-block")
    np.testing.assert_allclose(again(PIXELS[..., None]), model(PIXELS[..., None]), atol=1e-5)
    assert [layer.trainable for layer in again.layers if isinstance(layer, layers.Conv2D)] == [False, False, True, True]


def test_files_are_members_beside_the_built_in_ones_and_are_not_needed_to_predict(manifest, tmp_path, empty_cache):
    colour = keras.Sequential([keras.Input((None, None, 3)), layers.Rescaling(1 / 255), layers.Conv2D(4, 3, strides=4)])
    colour.save(tmp_path / "colour.keras")
    plain(layers.Dense(8)).save(tmp_path / "vector.keras")
    options = ["--data", manifest, *TINY, "-p", "members", "tiny_a,colour.keras,vector.keras", "-p", "trained_layers"]
    told = command("run", "et-net", *options, "default=all,colour=0", "--out", "run", cwd=tmp_path)
    assert "vector.keras takes 32 px" in told
    for file in tmp_path.glob("*.keras"):
        file.unlink()
    run = load_run(tmp_path / "run")
    assert run.members == ["tiny_a", "colour", "vector"]
    assert heat_method(run) == "Grad-CAM and Gradient saliency"
    assert len(predict(run, manifest, out=tmp_path / "predicted").slices) == 48
    assert "colour.keras in `members` does not exist" in command("run", "et-net", *options, 0, cwd=tmp_path, status=2)
