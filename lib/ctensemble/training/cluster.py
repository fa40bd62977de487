"""Fits on Dask workers. They need this package, but neither the scans nor a shared disk."""

import shutil
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ctensemble.data.images import Images
from ctensemble.errors import InputError
from ctensemble.models.device import Device, device
from ctensemble.models.weights import Weights
from ctensemble.progress import announce
from ctensemble.training.activations import Activations
from ctensemble.training.fit import fit, rescore
from ctensemble.training.job import Job, Start
from ctensemble.training.runner import Local, Outcome, Task, use_backend
from ctensemble.wording import counted

CHUNK = 256  # pictures in one message
MOST_DEATHS = 5  # in a row, once Dask has given a fit up
POLL = 0.2  # seconds

_one_at_a_time = threading.Lock()


def use_scheduler(address: str | None) -> Device:
    """Send fits to this Dask scheduler from now on, or run them here. Returns the device that will train."""
    use_backend(backend := Cluster(address) if address else Local())
    return backend.device()


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask. Install the `cluster` extra: pip install '.[cluster]'") from None
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
        self._visit = uuid.uuid4().hex  # names this client's folder on each worker
        announce(f"Waiting for a worker at {address}")
        self._device = self._client.submit(_device, pure=False).result()

    def device(self) -> Device:
        return self._device

    def run(self, tasks: Sequence[Task], progress: tqdm) -> Iterator[tuple[Task, Outcome]]:
        try:
            yield from self._run(tasks, progress)
        finally:
            if tasks:
                self._client.run(_forget, self._visit, on_error="ignore")

    def _run(self, tasks: Sequence[Task], progress: tqdm) -> Iterator[tuple[Task, Outcome]]:
        chunks, futures = {}, {}
        for images in {task.images for task in tasks}:
            rows = np.unique(np.concatenate([task.job.rows for task in tasks if task.images is images]))
            parts = np.array_split(rows, -(-len(rows) // CHUNK))
            # As tasks, not scattered data, so that the scheduler can make them again when a worker dies.
            chunks[images] = rows, [self._client.submit(np.asarray, images.pixels(part), pure=False) for part in parts]
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Dask finds a network's weights large
            starts = {one: self._client.submit(_same, one, pure=False) for one in {task.job.start for task in tasks}}
        for task in tasks:
            finished, job = task.slot.fit(), replace(task.job, start=None)  # type: ignore[arg-type]
            arguments = (
                self._visit,
                starts[task.job.start],
                job,
                task.slot.key,
                finished and finished.weights(),
                task.images.keys,
            )
            futures[self._client.submit(_work, *arguments, *chunks[task.images], key=f"fit-{uuid.uuid4().hex}")] = task
        for future in self._finished(list(futures)):
            task = futures.pop(future)
            yield task, future.result()
            future.release()
            progress.update(task.job.work)

    def _finished(self, waiting: list[Any]) -> Iterator[Any]:
        """Dask blames a worker's death on every task that it was given, and soon gives them up. We ask again."""
        from distributed import KilledWorker

        dead: set[str] = set()
        had_workers = True
        while waiting:
            for future in [future for future in waiting if future.done()]:
                if not isinstance(error := future.exception(), KilledWorker):
                    waiting.remove(future)
                    dead.clear()
                    yield future
                elif len(dead := dead | {error.last_worker.address}) < MOST_DEATHS:
                    future.retry()
                else:
                    raise InputError(
                        "Workers keep dying before any fit ends. A fit may need more memory than they have, or more "
                        "than their walltime. The same command resumes."
                    )
            has_workers = bool(self._client.nthreads())
            if waiting and had_workers and not has_workers:
                announce(f"No worker is left. Waiting for one, with {counted(len(waiting), 'fit')} to go.")
            had_workers = has_workers
            time.sleep(POLL * bool(waiting))


def _forget(visit: str, dask_worker: Any) -> None:
    """Slices and activations lie in the worker's scratch folder, which Dask clears if the worker dies first."""
    shutil.rmtree(Path(dask_worker.local_directory, visit), ignore_errors=True)


def _same(start: Start) -> Start:
    return start


def _device() -> Device:
    with _one_at_a_time:
        return device()


def _work(
    visit: str,
    start: Start,
    job: Job,
    key: str,
    weights: Weights | None,
    keys: np.ndarray,
    rows: np.ndarray,
    chunks: list[np.ndarray],
) -> Outcome:
    from distributed import get_worker

    with _one_at_a_time:
        job, pixels = replace(job, start=start), np.concatenate(chunks)
        images = Images(keys, lambda wanted: pixels[np.searchsorted(rows, wanted)])
        if job.key(images, device()) != key:
            raise InputError(
                "A worker differs from the others or from this machine in its libraries' versions, "
                "backend, precision or use of XLA. Install the same versions everywhere, and set CTENSEMBLE_PRECISION "
                "and CTENSEMBLE_XLA alike."
            )
        inputs = Activations(start, images, job.rows, Path(get_worker().local_directory, visit))
        return (None, rescore(job, inputs, weights)) if weights else fit(job, inputs, key, lambda work: None)
