"""A file of records: their type, a table of their keys and sizes, and then each one, packed or plain."""

import io
import uuid
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctensemble.storage import cache
from ctensemble.storage.files import write
from ctensemble.storage.packing import packed

WORTH_PACKING = 0.75  # of its size. Maps after a ReLU get there, being mostly zeros; others would only read slowly.


class Place(NamedTuple):
    path: Path
    start: int
    size: int
    kind: np.dtype

    def read(self) -> np.void:
        """No file stays open, since a cohort may have thousands of shards."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            content = file.read(self.size)
        return np.frombuffer(content if self.size == self.kind.itemsize else zlib.decompress(content), self.kind)[0]


def save_shard(folder: Path, records: np.ndarray, packs: bool = False) -> Path:
    contents = [record.tobytes() for record in records]
    if packs and len(packed(contents[0])) < WORTH_PACKING * records.itemsize:
        contents = [min(content, packed(content), key=len) for content in contents]
    head = io.BytesIO()
    for table in records[:0], records["key"], np.array([len(content) for content in contents]):
        np.save(head, table)
    whole = b"".join([head.getvalue(), *contents])
    write(path := folder / f"{uuid.uuid4().hex[:24]}{zlib.crc32(whole):08x}.npy", whole, cache.is_private())
    return path


def places_in(path: Path) -> dict[bytes, Place]:
    """By key. A file that is cut short may raise ValueError or EOFError."""
    with path.open("rb") as file:
        empty, keys, sizes = (np.load(file) for _ in range(3))
        starts = file.tell() + np.cumsum(sizes) - sizes
    spans = zip(keys.tolist(), starts.tolist(), sizes.tolist(), strict=True)
    return {key: Place(path, start, size, empty.dtype) for key, start, size in spans}


def is_whole(path: Path) -> bool:
    return path.stem.endswith(f"{zlib.crc32(path.read_bytes()):08x}")
