"""Real processes: a cluster on loopback, signals, and two runs on one cache."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import keras
import numpy as np
import pandas as pd
import pytest

from ctensemble import Member, Schedule, backbone, cross_predict, load_run, split, use_scheduler
from detectors import detector_outputs
from factories import TINY, command, phantom_cohort


def heed_ctrl_c():
    """A shell's background job ignores it, and so would that job's children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(*arguments, **environment):
            variables = os.environ | {name: str(value) for name, value in environment.items()}
            line = [sys.executable, "-m", *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(line, env=variables, preexec_fn=heed_ctrl_c))
            stack.callback(process.kill)
            return process

        yield started


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def cluster(start, tmp_path):
    file, loopback = tmp_path / "scheduler.json", ["--host", "127.0.0.1", "--no-dashboard"]
    start("dask", "scheduler", *loopback, "--port", 0, "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file)
    wait_for(lambda: file.exists() and file.read_text().endswith("}"))
    address = json.loads(file.read_text())["address"]
    options = [*loopback, "--nthreads", 1, "--no-nanny", "--dashboard-address", "127.0.0.1:0"]
    options += ["--local-directory", tmp_path / "scratch"]
    workers = [start("dask", "worker", address, *options, CTENSEMBLE_CACHE=tmp_path / name) for name in "ab"]
    return address, workers


def test_a_cluster_gives_the_local_predictions_even_when_a_worker_is_killed(
    start, cluster, finished, manifest, tmp_path
):
    address, workers = cluster
    arguments = "run", "et-net", "--data", manifest, *TINY, "--scheduler", address, "--out", tmp_path / "run"
    run = start("ctensemble", *arguments, CTENSEMBLE_CACHE=tmp_path / "client")
    wait_for(lambda: (tmp_path / "a/checkpoints").exists())
    workers[0].kill()
    assert run.wait(300) == 0
    assert not list(tmp_path.glob("client/activations/*/*.npy"))
    pd.testing.assert_frame_equal(
        load_run(tmp_path / "run").predictions.table, load_run(finished).predictions.table, atol=1e-5
    )


class Halved(keras.Layer):
    """The workers cannot import this module."""

    def call(self, x):
        return x / 2


def test_a_layer_a_loss_and_a_detectors_teacher_of_ones_own_reach_the_workers(
    cluster, empty_cache, tmp_path, monkeypatch
):
    def build(classes):
        return keras.Sequential(
            [backbone("tiny_a", 32, 0), Halved(), keras.layers.Flatten(), keras.layers.Dense(classes)]
        )

    def trained():
        cohort, schedule = phantom_cohort(16, 2), Schedule(epochs=2, loss=lambda truth, scores: (truth - scores) ** 2)
        predictions = cross_predict([Member("own", build, schedule)], cohort, split(cohort, 1))
        return np.r_[predictions.probabilities.ravel(), detector_outputs(cohort, split(cohort, 1)).ravel()]

    use_scheduler(cluster[0])
    try:
        remote = trained()
    finally:
        use_scheduler(None)
    assert not list(tmp_path.rglob("*.npy"))  # neither here nor left on the workers
    monkeypatch.setenv("CTENSEMBLE_CACHE", str(tmp_path / "local"))
    assert remote == pytest.approx(trained(), abs=1e-5)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_while_another_shares_its_cache(start, finished, manifest, tmp_path, empty_cache, stop):
    arguments = "run", "et-net", "--data", manifest, *TINY, "--out"
    first = start("ctensemble", *arguments, tmp_path / "run")
    wait_for(lambda: any(empty_cache.glob("fits/*-*.safetensors")))
    first.send_signal(stop)
    assert first.wait(60) != 0
    assert (tmp_path / "run/report.partial.ipynb").exists() == (stop != signal.SIGKILL)
    (tmp_path / "run/.ipynb_checkpoints").mkdir(parents=True)  # as when someone looks at it in JupyterLab
    other = start("ctensemble", *arguments, tmp_path / "other")
    command(*arguments, tmp_path / "run")
    assert other.wait(300) == 0
    for out in "run", "other":
        assert (tmp_path / out / "predictions.csv").read_bytes() == (finished / "predictions.csv").read_bytes()
