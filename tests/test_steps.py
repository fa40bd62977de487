"""However the steps are fed, looped and compiled, they are those of a plain Keras loop."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctensemble import Member, Schedule
from ctensemble.models.device import device, keras
from ctensemble.training import feeding, learner, steps, trunk
from ctensemble.training.feeding import Feed
from ctensemble.training.job import Start, seeded

layers = keras.layers
PIXELS = np.random.default_rng(0).integers(0, 256, (22, 8, 8, 1), np.uint8)
LABELS = np.arange(22) % 2
WAYS = {
    "in a loop": {},
    "read ahead": {(feeding, "LEAST_ROOM"): 0, (feeding, "MOST_STEPS"): 4},
    "compiled whole": {(steps, "MANY_WEIGHTS"): 0},
    "with the optimiser compiled": {(steps, "MANY_WEIGHTS"): 0, (steps, "LIGHT"): 0},
}


def build(classes):
    hidden = [layers.Conv2D(2, 3, use_bias=False, kernel_regularizer="l2"), layers.BatchNormalization()]
    return keras.Sequential(
        [keras.Input((8, 8, 1)), layers.Rescaling(1 / 255), *hidden, layers.Flatten(), layers.Dense(classes)]
    )


@pytest.mark.parametrize("way", WAYS)
def test_the_weights_and_loss_are_those_of_one_batch_at_a_time(way, monkeypatch):
    for (module, name), value in WAYS[way].items():
        monkeypatch.setattr(module, name, value)
    start = Start.of(Member("own", build, Schedule("adam", 1, 4, 0.01, weight_decay=0.1)), "ab")
    own, order = learner.Learner(start, [PIXELS[:1]], long=False), np.random.default_rng(1).permutation(22)
    own.reset(start)
    feed = Feed(lambda rows: [PIXELS[rows]], np.arange(22), LABELS, [1.0, 3.0])
    calls = [call for chunk, count in feed.chunks(order, 4) for call in own.train(chunk, count)]
    with seeded(0):
        plain = build(2)
    plain.compile(keras.optimizers.Adam(0.01, weight_decay=0.1), keras.losses.SparseCategoricalCrossentropy(True))
    losses = [plain.train_on_batch(PIXELS[at], LABELS[at], 1.0 + 2 * LABELS[at]) for at in np.resize(order, (6, 4))]
    for found, expected in zip(own.model.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5)
    assert sum(count * loss for count, loss in calls) == pytest.approx(sum(losses), rel=1e-4)


@given(st.integers(1, 60), st.integers(1, 9), st.integers(1, 7), st.booleans())
def test_chunks_have_one_shape_and_hold_the_order(count, batch, most, fits):
    order, rows = np.random.default_rng(count).permutation(count), 100 + np.arange(count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feeding, "MOST_STEPS", most)
        patch.setattr(feeding, "LEAST_ROOM", 2**20 * fits)
        chunks = list(Feed(lambda at: [at[:, None]], rows, rows % 2, None).chunks(order, batch))
    assert {tuple(tensors[0].shape) for (tensors, _, _), _ in chunks} == {(most, batch, 1)}
    seen = np.concatenate([np.ravel(tensors[0][:taken]) for (tensors, _, _), taken in chunks])
    labels = np.concatenate([np.ravel(own[:taken]) for (_, own, _), taken in chunks])
    assert seen[:count].tolist() == rows[order].tolist() and len(seen) < count + batch
    assert (labels == seen % 2).all()


def test_a_gpu_takes_as_many_pictures_as_its_memory_allows(monkeypatch):
    network = Start.of(Member("own", build), "ab").network

    def batch(gigabytes, size):
        monkeypatch.setattr(trunk, "device", lambda: replace(device(), memory=gigabytes * 10**9))
        return trunk.batch_for(replace(network, size=size))

    assert [batch(0, 224), batch(16, 224), batch(80, 224), batch(80, 512)] == [16, 64, 256, 64]
