"""Finished fits in the cache. A fit is never repeated, and the same rows are never scored twice."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctensemble import cache
from ctensemble.arrays import cached_note, load_arrays, save_arrays
from ctensemble.data.images import Images
from ctensemble.files import digest
from ctensemble.models.weights import Weights, load_weights, save_weights
from ctensemble.training.activations import Trunk
from ctensemble.training.fit import Trained
from ctensemble.training.job import Job, Member


@dataclass(frozen=True, eq=False)
class Fit:
    member: Member
    path: Path  # the weights of its trained layers
    history: list[dict[str, float]]
    best_epoch: int
    seconds: float
    frozen: Path | None = None  # in a run folder, the weights of its frozen layers

    def weights(self) -> Weights:
        return load_weights(self.path)

    def trunk(self) -> Trunk:
        return Trunk(self.member.network, load_weights(self.frozen) if self.frozen else None)


class Slot:
    """Where one job's weights and outputs lie."""

    def __init__(self, job: Job, images: Images, key: str) -> None:
        self.job, self.key = job, key
        self._weights = cache.folder("fits") / f"{key}.safetensors"
        self._outputs = cache.folder("fits") / f"{key}-{digest(images.keys[job.scored].tobytes())}.safetensors"

    def fit(self) -> Fit | None:
        note = cached_note(self._weights)
        return Fit(self.job.member, self._weights, **note) if note else None

    def result(self) -> tuple[Fit, np.ndarray] | None:
        fit = self.fit()
        return (fit, load_arrays(self._outputs)["outputs"]) if fit and cached_note(self._outputs) else None

    def save(self, trained: Trained | None, outputs: np.ndarray) -> Fit:
        """`trained` is None where a finished fit only scored other rows."""
        if trained:
            save_weights(self._weights, trained.weights, trained.note)
        save_arrays(self._outputs, {"outputs": outputs}, True)
        return Fit(self.job.member, self._weights, **cached_note(self._weights))
