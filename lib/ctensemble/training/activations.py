"""The frozen part of a network sees each distinct picture once; its outputs wait in shards on disk."""

import uuid
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from filelock import FileLock

from ctensemble.data.images import Images
from ctensemble.models.build import build, pixel_input
from ctensemble.models.device import Model, device
from ctensemble.models.network import Network
from ctensemble.models.weights import Weights
from ctensemble.progress import bar
from ctensemble.storage import cache
from ctensemble.storage.files import digest, replacing
from ctensemble.training.job import Start, environment

BATCH = 16
SHARD_BYTES = 2**26
HELD_BYTES = 2**29  # of the shards stay in memory; the others are read a row at a time


def precision_for(network: Network) -> str:
    return device().precision if network.reduced else "float32"


def fed(tensors: list[np.ndarray]) -> list[np.ndarray]:
    return [tensor.astype(np.float32) if tensor.dtype == np.uint8 else tensor for tensor in tensors]


def batches(count: int, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Positions and how many of them are new. The last batch wraps round, so that only one shape is compiled."""
    for start in range(0, count, size):
        yield np.arange(start, start + size) % count, min(size, count - start)


class Trunk:
    """From pixels to the tensors that cross the cut: the pixels themselves where nothing is frozen."""

    def __init__(self, network: Network, weights: Weights) -> None:
        self.network, self._weights = network, weights

    @cached_property
    def model(self) -> Model:
        network = self.network
        model = build(network, pixel_input(network), network.cut, self._weights, precision_for(network))
        model.jit_compile = device().compiles
        return model

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        if not self.network.frozen:
            return [pixels[..., None]]
        parts = []
        for positions, new in batches(len(pixels), BATCH):
            tensors = self.model.predict_on_batch(fed([pixels[positions, ..., None]]))
            parts.append([tensor[:new] for tensor in (tensors if isinstance(tensors, list) else [tensors])])
        return [np.concatenate(tensors) for tensors in zip(*parts, strict=True)]


def trunk_key(start: Start) -> str:
    """The same for all members whose frozen parts are the same, whatever comes after."""
    network = start.network
    frozen = [network.digest_of(network.frozen), network.cut, start.frozen_key] if network.frozen else network.size
    return digest(frozen, environment(device()))


class Activations:
    """The trunk's outputs for some rows of `images`, computing those that the cache lacks."""

    def __init__(self, start: Start, images: Images, rows: np.ndarray, home: Path | None = None) -> None:
        self._keys = images.keys
        self._records: dict[bytes, Any] = {}
        self._bytes = 0
        folder = (home or cache.folder("activations")) / trunk_key(start)
        folder.mkdir(0o700 if cache.is_private() else 0o777, parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            wanted = dict(zip(images.keys[rows].tolist(), rows, strict=True))
            for shard in folder.glob("*.npy"):
                self._open(shard, wanted)
            missing = np.array([row for key, row in wanted.items() if key not in self._records])
            if len(missing):
                for shard in _compute(start, images, missing, folder):
                    self._open(shard, wanted)

    def _open(self, path: Path, wanted: dict[bytes, int]) -> None:
        try:
            keys, start, kind = _layout(path)
        except (ValueError, EOFError):  # cut short, so its rows are computed again
            path.unlink()
            return
        if not (held := {key: index for index, key in enumerate(keys) if key in wanted}):
            return
        shard = np.fromfile(path, kind, offset=start)
        if not path.stem.endswith(f"{zlib.crc32(shard.view(np.uint8).data):08x}"):  # damaged
            path.unlink()
            return
        path.touch()
        self._bytes += shard.nbytes
        for key, index in held.items():
            in_memory = self._bytes <= HELD_BYTES
            self._records[key] = shard[index] if in_memory else (path, start + index * kind.itemsize, kind)

    def __call__(self, rows: np.ndarray) -> list[np.ndarray]:
        return [np.stack(tensors) for tensors in zip(*map(self.of, rows), strict=True)]

    def of(self, row: int) -> list[np.ndarray]:
        """One row's tensors. No file stays open, since a cohort may have thousands of shards."""
        if isinstance(record := self._records[self._keys[row]], tuple):
            path, start, kind = record
            [record] = np.fromfile(path, kind, 1, offset=start)
        tensors = [record[field] for field in range(1, len(record))]
        return [tensor.view(ml_dtypes.bfloat16) if tensor.dtype == np.uint16 else tensor for tensor in tensors]


def _layout(path: Path) -> tuple[list[bytes], int, np.dtype]:
    """A shard's keys, where its records begin, and their type. Its mapping ends here, so that it can be deleted."""
    shard = np.load(path, mmap_mode="r")
    return shard["key"].tolist(), shard.offset, shard.dtype


def _compute(start: Start, images: Images, rows: np.ndarray, folder: Path) -> Iterator[Path]:
    trunk, step, done = Trunk(start.network, start.frozen), BATCH, 0
    with bar(f"Frozen layers of {start.name}" if start.network.frozen else "Resizing", len(rows), "images") as progress:
        while done < len(rows):
            chosen = rows[done : done + step]
            # NumPy's files have no bfloat16, so its bits are stored as integers.
            tensors = [t.view(np.uint16) if t.dtype == ml_dtypes.bfloat16 else t for t in trunk(images.pixels(chosen))]
            fields = [(f"tensor{index}", tensor.dtype, tensor.shape[1:]) for index, tensor in enumerate(tensors)]
            shard = np.rec.fromarrays([images.keys[chosen], *tensors], dtype=[("key", "S32"), *fields])
            path = folder / f"{uuid.uuid4().hex[:24]}{zlib.crc32(content := shard.tobytes()):08x}.npy"
            with replacing(path, cache.is_private()) as scratch, scratch.open("wb") as file:
                # np.save would hide the cause of a failed write, such as a full disk.
                np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(shard))
                file.write(content)
            yield path
            done += len(chosen)
            progress.update(len(chosen))
            step = BATCH * int(np.clip(SHARD_BYTES // (shard.itemsize * BATCH), 1, 64))
