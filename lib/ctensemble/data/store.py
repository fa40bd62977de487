"""Each scan is decoded once, into a file named by its content."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from ctensemble.readers.pictures import resize
from ctensemble.readers.read import lung_coverage
from ctensemble.readers.scan import Scan
from ctensemble.readers.selection import LUNG_WINDOW, MAX_SLICES, spread, to_bytes
from ctensemble.readers.series import Coverage
from ctensemble.storage import cache as disk
from ctensemble.storage.arrays import cached_note, save_arrays
from ctensemble.storage.files import code_digest, digest
from ctensemble.storage.packing import packed

THUMBNAIL = 32
MOST_LABELS = 12
PLAIN_BYTES = 5e8  # a larger cohort's slices are packed, which halves them and costs 2 ms for each reading


@dataclass(frozen=True)
class Reading:
    window: tuple[float, float] = LUNG_WINDOW
    max_slices: int = MAX_SLICES
    region: str = "lungs"


def stored(
    content: object, read: Callable[[], Scan], reading: Reading, indices: Sequence[int] | None = None, among: int = 1
) -> tuple[str, dict[str, Any]]:
    """The scan's file in the store, and its facts. A volume that shows no lung has no `indices`.

    `among` counts the cohort's scans.
    """
    choice = [[float(value) for value in reading.window], reading.max_slices, reading.region, indices]
    name = digest(content, choice, _reader_code())
    path = disk.folder("slices") / name[:2] / f"{name}.safetensors"
    return str(path), cached_note(path) or _store(read(), reading, indices, path, among)


def _store(scan: Scan, reading: Reading, indices: Sequence[int] | None, path: Path, among: int) -> dict[str, Any]:
    decode = lru_cache(maxsize=64)(scan.decode)
    whole = reading.region == "any" or indices is not None
    span, coverage = (range(scan.count), Coverage(scan.count, True)) if whole else lung_coverage(scan, decode)
    indices = [index for index in indices or spread(span, reading.max_slices) if index < scan.count]
    planes = np.stack([decode(index) for index in indices or spread(range(scan.count), 3)])
    note: dict[str, Any] = {"indices": indices, "coverage": coverage, "looks": _looks(planes, scan)}
    note |= {"count": scan.count, "format": scan.format, "tags": scan.tags, "notes": scan.notes}
    slices = to_bytes(planes, scan.hounsfield, reading.window)
    note |= {"shape": slices.shape[1:], "keys": [digest(picture.shape, picture.tobytes()) for picture in slices]}
    arrays = {"thumbnails": np.stack([resize(one, THUMBNAIL) for one in slices])}
    if slices.nbytes * among > PLAIN_BYTES:
        arrays |= {"shape": np.array(slices.shape[1:])} | {str(at): _packed(one) for at, one in enumerate(slices)}
    else:
        arrays["slices"] = slices
    save_arrays(path, arrays if indices else {}, note)
    return note


def _looks(planes: np.ndarray, scan: Scan) -> str:
    """A mask is a few labels on a ground of zero."""
    if (low := planes.min()) == planes.max():
        return "blank"
    if scan.hounsfield or low != 0:
        return "scan"
    sample = planes.flat[:: planes.size // 20_000 | 1]
    if scan.format == "JPEG":  # the top of a skull is also nearly black and white
        return "two-toned" if ((sample < 16) | (sample > 239)).mean() > 0.98 else "scan"
    return "mask" if len(np.unique(sample)) <= MOST_LABELS else "scan"


def _packed(plane: np.ndarray) -> np.ndarray:
    """Without loss. The differences between neighbours are mostly small, and so take few bits."""
    changes = np.diff(np.diff(plane, axis=0, prepend=np.uint8(0)), axis=1, prepend=np.uint8(0))
    return np.frombuffer(packed(changes.tobytes()), np.uint8)


def _unpacked(content: np.ndarray, shape: np.ndarray) -> np.ndarray:
    changes = np.frombuffer(zlib.decompress(content.data), np.uint8).reshape(shape)
    return changes.cumsum(1, dtype=np.uint8).cumsum(0, dtype=np.uint8)


def picture(path: str, position: int, tensor: str = "slices") -> np.ndarray:
    with safe_open(path, "np") as file:
        if tensor not in file.keys():  # noqa: SIM118 (it is no dictionary)
            return _unpacked(file.get_tensor(str(position)), file.get_tensor("shape"))
        return file.get_slice(tensor)[position : position + 1][0]


@lru_cache(maxsize=1)  # a cohort is rebuilt, with the same slices, each time that it gains a column
def thumbnails(locations: tuple[tuple[str, int], ...]) -> np.ndarray:
    return np.stack([picture(path, position, "thumbnails") for path, position in locations])


@cache
def _reader_code() -> str:
    return code_digest("readers/*.py", "data/store.py")
