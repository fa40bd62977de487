"""The frozen part of a network sees each distinct picture once; its outputs wait in shards on disk."""

import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ctensemble.data.images import Images
from ctensemble.models.device import device
from ctensemble.progress import bar
from ctensemble.storage import cache
from ctensemble.storage.files import digest, replacing
from ctensemble.training.job import Start, environment
from ctensemble.training.trunk import Trunk, batch_for, tensor_in, tensors_in

SHARD_BYTES = 2**25
SHARD_ROWS = 1024
HELD_BYTES = 2**29  # of the shards stay in memory; the others are read a row at a time


def trunk_key(start: Start) -> str:
    """The same for all members whose frozen parts are the same, whatever comes after."""
    network = start.network
    frozen = [network.digest_of(network.frozen), network.cut, start.frozen_key] if network.frozen else network.size
    return digest(frozen, environment(device()))


def shard_folder(start: Start, home: Path | None = None) -> Path:
    folder = (home or cache.folder("activations")) / trunk_key(start)
    folder.mkdir(0o700 if cache.is_private() else 0o777, parents=True, exist_ok=True)
    return folder


def kept_keys(start: Start) -> set[bytes]:
    """The pictures whose outputs the cache seems to have."""
    keys: set[bytes] = set()
    for shard in shard_folder(start).glob("*.npy"):
        with suppress(ValueError, EOFError, FileNotFoundError):
            keys.update(_layout(shard)[0])
    return keys


class Activations:
    """The trunk's outputs for some rows of `images`, computing those that the cache lacks."""

    def __init__(self, start: Start, images: Images, rows: np.ndarray, home: Path | None = None) -> None:
        self._keys = images.keys
        self._records: dict[bytes, Any] = {}
        self._bytes = 0
        folder = shard_folder(start, home)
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
        return tensors_in([self._record(row) for row in rows])

    def of(self, row: int, at: int) -> np.ndarray:
        """One row's tensor at one place in the cut."""
        return tensor_in(self._record(row), at)

    def _record(self, row: int) -> np.void:
        """No file stays open, since a cohort may have thousands of shards."""
        if isinstance(record := self._records[self._keys[row]], tuple):
            path, start, kind = record
            [record] = np.fromfile(path, kind, 1, offset=start)
        return record


def _layout(path: Path) -> tuple[list[bytes], int, np.dtype]:
    """A shard's keys, where its records begin, and their type. Its mapping ends here, so that it can be deleted."""
    shard = np.load(path, mmap_mode="r")
    return shard["key"].tolist(), shard.offset, shard.dtype


def save_shard(folder: Path, records: np.ndarray) -> Path:
    path = folder / f"{uuid.uuid4().hex[:24]}{zlib.crc32(content := records.tobytes()):08x}.npy"
    with replacing(path, cache.is_private()) as scratch, scratch.open("wb") as file:
        # np.save would hide the cause of a failed write, such as a full disk.
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(records))
        file.write(content)
    return path


def _compute(start: Start, images: Images, rows: np.ndarray, folder: Path) -> Iterator[Path]:
    trunk, batch, done = Trunk(start.network, start.frozen), batch_for(start.network), 0
    step = batch
    with bar(f"Frozen layers of {start.name}" if start.network.frozen else "Resizing", len(rows), "images") as progress:
        while done < len(rows):
            chosen = rows[done : done + step]
            records = trunk.records(images.keys[chosen], images.pixels(chosen))
            yield save_shard(folder, records)
            done += len(chosen)
            progress.update(len(chosen))
            step = batch * max(1, min(SHARD_BYTES // records.itemsize, SHARD_ROWS) // batch)
