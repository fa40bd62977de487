"""Running many jobs, here or on a cluster, skipping those that the cache has."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from tqdm import tqdm

from ctensemble.data.images import Images
from ctensemble.models.device import Device, device
from ctensemble.progress import announce, bar
from ctensemble.training.activations import Activations, trunk_key
from ctensemble.training.fit import Trained, fit, rescore
from ctensemble.training.job import Job
from ctensemble.training.results import Base, Fit, Slot
from ctensemble.wording import counted

ESTIMATE_AFTER, LONG = 20, 120  # seconds of training

Outcome = tuple[Trained | None, np.ndarray]


@dataclass(frozen=True, eq=False)
class Task:
    job: Job
    images: Images
    slot: Slot


class Backend(Protocol):
    def device(self) -> Device: ...

    def run(self, tasks: Sequence[Task], progress: tqdm) -> Iterator[tuple[Task, Outcome]]: ...


class Local:
    def device(self) -> Device:
        return device()

    def run(self, tasks: Sequence[Task], progress: tqdm) -> Iterator[tuple[Task, Outcome]]:
        advance = _estimating(progress)
        batches: dict[tuple[str, Images], list[Task]] = {}
        keys = {start: trunk_key(start) for start in {task.job.start for task in tasks}}
        for task in tasks:
            batches.setdefault((keys[task.job.start], task.images), []).append(task)
        for batch in batches.values():
            rows = np.unique(np.concatenate([task.job.rows for task in batch]))
            inputs = Activations(batch[0].job.start, batch[0].images, rows)
            for task in batch:
                if finished := task.slot.fit():
                    yield task, (None, rescore(task.job, inputs, finished.weights()))
                    advance(task.job.work)
                else:
                    yield task, fit(task.job, inputs, task.slot.key, advance)


def _estimating(progress: tqdm) -> Callable[[float], None]:
    """Move the bar and, early in a long study, say once how long it will take."""
    since: list[tuple[float, float]] = []

    def advance(work: float) -> None:
        progress.update(min(work, progress.total - progress.n))
        if not since:  # the first step also builds the model
            since.append((time.perf_counter(), progress.n))
        elif len(since) == 1 and (spent := time.perf_counter() - since[0][0]) > ESTIMATE_AFTER and not progress.disable:
            since.append(since[0])
            left = (progress.total - progress.n) * spent / (progress.n - since[0][1])
            if left > LONG:
                announce(f"Estimated time on {device().name}: {tqdm.format_interval(left)}, at this network's pace.")

    return advance


_backend: Backend = Local()


def use_backend(backend: Backend) -> None:
    """Run fits there from now on."""
    global _backend
    _backend = backend


def training_device() -> Device:
    return _backend.device()


def run_jobs(jobs: Sequence[tuple[Job, Images]], counter: tqdm | None = None) -> list[tuple[Fit, np.ndarray]]:
    """Each job's fit, and its outputs for the job's scored rows. A caller's own bar may count the jobs."""
    where = _backend.device()
    bases = {start: Base.of(start) for start in {job.start for job, _ in jobs}}
    tasks = [Task(job, images, Slot(job, images, job.key(images, where), bases[job.start])) for job, images in jobs]
    results = {task: result for task in tasks if (result := task.slot.result())}
    pending = [task for task in tasks if task not in results]
    work = sum(task.job.work for task in pending)
    with bar(f"Training {counted(len(pending), 'fit')}", work, smoothing=0.02, disable=counter is not None) as progress:
        if counter is not None:
            counter.update(len(results))
        for task, (trained, outputs) in _backend.run(pending, progress):
            results[task] = task.slot.save(trained, outputs), outputs
            if counter is not None:
                counter.update()
    return [results[task] for task in tasks]
