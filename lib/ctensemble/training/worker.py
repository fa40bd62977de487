"""What a Dask worker is asked to do. It needs this package, but neither the scans nor a shared disk."""

import shutil
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ctensemble.data.images import Images
from ctensemble.errors import InputError
from ctensemble.models.device import Device, device
from ctensemble.models.weights import Weights
from ctensemble.training.activations import Activations, shard_folder, trunk_key
from ctensemble.training.apply import Scorer
from ctensemble.training.backends import Outcome
from ctensemble.training.fit import fit, rescore
from ctensemble.training.job import Job, Start, environment
from ctensemble.training.shards import save_shard
from ctensemble.training.trunk import Trunk

_one_at_a_time = threading.Lock()
_built: dict[str, Any] = {}  # the last network, since the next chunk is most likely for it too


def same(value: Any) -> Any:
    return value


def own_device() -> Device:
    with _one_at_a_time:
        return device()


def forget(visit: str, dask_worker: Any) -> None:
    """Slices and activations lie in the worker's scratch folder, which Dask clears if the worker dies first."""
    _built.clear()
    shutil.rmtree(Path(dask_worker.local_directory, visit), ignore_errors=True)


def _home(visit: str) -> Path:
    from distributed import get_worker

    return Path(get_worker().local_directory, visit)


def _check(expected: str) -> None:
    if environment(device()) != expected:
        raise InputError(
            "A worker differs from the others or from this machine in its libraries' versions, "
            "backend, precision or use of XLA. Install the same versions everywhere, and set CTENSEMBLE_PRECISION "
            "and CTENSEMBLE_XLA alike."
        )


def _kept(key: str, kind: type, *arguments: Any) -> Any:
    if (found := _built.get(key)) is None:
        _built.clear()
        found = _built[key] = kind(*arguments)
    return found


def frozen_pass(expected: str, start: Start, keys: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    with _one_at_a_time:
        _check(expected)
        return _kept(trunk_key(start), Trunk, start.network, start.frozen).records(keys, pixels)


def keep(visit: str, start: Start, records: np.ndarray) -> None:
    with _one_at_a_time:
        save_shard(shard_folder(start, _home(visit)), records)


def score(expected: str, name: str, parts: tuple, pixels: np.ndarray) -> list[np.ndarray]:
    with _one_at_a_time:
        _check(expected)
        return _kept(name, Scorer, *parts)(pixels)


def train(
    expected: str,
    visit: str,
    start: Start,
    job: Job,
    key: str,
    weights: Weights | None,
    keys: np.ndarray,
    rows: np.ndarray,
    chunks: list[np.ndarray],
) -> Outcome:
    """A worker that came late makes the activations that it lacks."""

    def pixels(wanted: np.ndarray) -> np.ndarray:
        places = zip(*np.divmod(np.searchsorted(rows, wanted), len(chunks[0])), strict=True)
        return np.stack([chunks[chunk][at] for chunk, at in places])

    with _one_at_a_time:
        _check(expected)
        job = replace(job, start=start)
        inputs = Activations(start, Images(keys, pixels), job.rows, _home(visit))
        return (None, rescore(job, inputs, weights)) if weights else fit(job, inputs, key, lambda work: None)
