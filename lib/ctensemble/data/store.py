"""Each scan is decoded once, into a memory-mapped file named by its content."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from ctensemble.readers.pictures import resize
from ctensemble.readers.scan import Scan
from ctensemble.readers.selection import LUNG_WINDOW, MAX_SLICES, lung_span, spread, to_bytes
from ctensemble.storage import cache as disk
from ctensemble.storage.arrays import cached_note, save_arrays
from ctensemble.storage.files import code_digest, digest

THUMBNAIL = 32


@dataclass(frozen=True)
class Reading:
    window: tuple[float, float] = LUNG_WINDOW
    max_slices: int = MAX_SLICES


def stored(content: object, read: Callable[[], Scan], reading: Reading) -> tuple[str, dict[str, Any]]:
    """The scan's file in the store, and its facts. A volume that shows no lung has no `indices`."""
    name = digest(content, [float(value) for value in reading.window], reading.max_slices, _reader_code())
    path = disk.folder("slices") / name[:2] / f"{name}.safetensors"
    return str(path), cached_note(path) or _store(read(), reading, path)


def _store(scan: Scan, reading: Reading, path: Path) -> dict[str, Any]:
    decode = lru_cache(maxsize=64)(scan.decode)
    span = lung_span(scan.count, decode) if scan.hounsfield and scan.count > 1 else range(scan.count)
    indices = spread(span, reading.max_slices)
    note: dict[str, Any] = {"indices": indices, "count": scan.count, "format": scan.format, "tags": scan.tags}
    if not indices:
        return note
    slices = to_bytes(np.stack([decode(index) for index in indices]), scan.hounsfield, reading.window)
    note |= {"shape": slices.shape[1:], "keys": [digest(picture.shape, picture.tobytes()) for picture in slices]}
    save_arrays(path, {"slices": slices, "thumbnails": np.stack([resize(one, THUMBNAIL) for one in slices])}, note)
    return note


def picture(path: str, position: int, tensor: str = "slices") -> np.ndarray:
    with safe_open(path, "np") as file:
        return file.get_slice(tensor)[position : position + 1][0]


@lru_cache(maxsize=1)  # a cohort is rebuilt, with the same slices, each time that it gains a column
def thumbnails(locations: tuple[tuple[str, int], ...]) -> np.ndarray:
    return np.stack([picture(path, position, "thumbnails") for path, position in locations])


@cache
def _reader_code() -> str:
    return code_digest("readers/*.py", "data/store.py")
