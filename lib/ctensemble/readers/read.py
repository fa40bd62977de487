"""Telling what a file is, and reading one scan from a path."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ctensemble.errors import InputError, listed
from ctensemble.readers import archives, dicom, pictures, volumes
from ctensemble.readers.names import natural
from ctensemble.readers.scan import Scan
from ctensemble.readers.selection import lung_span
from ctensemble.readers.series import Coverage, best_of, find_series
from ctensemble.readers.stacks import read_series
from ctensemble.storage import cache

SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin")
MARKERS = {f"{kind}.json" for kind in ("run", "predict", "audit", "compare", "explore", "evaluate")}  # of ours


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in SYSTEM_FILES


def walk(folder: Path) -> list[Path]:
    """Every file below a folder, in natural order, following links but never in a circle.

    One of our own output folders gives only its marker, and the cache gives nothing.
    """
    if archives.is_archive(folder):
        with reading(folder):
            return archives.members(folder)
    found, visited = [], set() if cache.root() in (folder.resolve(), *folder.resolve().parents) else {cache.root()}

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if ours := [path for name in MARKERS.intersection(files) if _is_marker(path := Path(parent, name))]:
            folders[:], files = [], [ours[0].name]
        visited.add(Path(parent).resolve())
        folders[:] = [name for name in sorted(folders, key=natural) if Path(parent, name).resolve() not in visited]
        found += [Path(parent, name) for name in sorted(files, key=natural)]
    return found


def _is_marker(path: Path) -> bool:
    return (
        path.name in MARKERS and path.is_file() and bool(re.search(rb'"identity": "[0-9a-f]{32}"', path.read_bytes()))
    )


def kind_of(path: Path) -> str | None:
    """`dicom`, `volume`, `picture` or `zip`, by content first; None for a file that is not to be read."""
    name = path.name.casefold()
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        return None
    with archives.opened(path, 132) as file:
        start = file.read(132)
    if dicom.is_dicom(start):
        return "dicom"
    if volumes.is_volume(name):
        return None if archives.archive_of(path) else "volume"
    if start.startswith(pictures.SIGNATURES) or name.endswith(pictures.SUFFIXES + dicom.SUFFIXES):
        return "picture"
    return "zip" if archives.is_archive(path) and not path.with_suffix("").is_dir() else None


def why_not_read(path: Path) -> str:
    name = path.name.casefold()
    if name.endswith((".npy", ".npz")):
        return "a NumPy array, which has no orientation or units. Convert it to NIfTI, with its affine, or to PNG"
    if archives.is_archive(path) and path.with_suffix("").is_dir():
        return "a zip beside the folder that it was unpacked to"
    if volumes.is_volume(name) or name.endswith((".zip", ".7z", ".rar", ".tar", ".tgz", ".tar.gz")):
        return "a volume in a zip, or an archive that is not read. Unpack it"
    return "one of our own output folders" if _is_marker(path) else "not a scan"


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into a message that names the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{name}: no such file") from error
    except Exception as error:
        raise InputError(f"{name}: {' '.join(str(error).split()) or type(error).__name__}") from error


def read_file(path: Path) -> Scan:
    kind = kind_of(path)
    if kind == "dicom":
        header = dicom.read_header(path)
        if header.unusable:
            raise InputError(header.unusable)
        return read_series([header])
    if kind is None and (reason := why_not_read(path)) != "not a scan":
        raise InputError(f"it is {reason}")
    return volumes.read_volume(path) if kind == "volume" else pictures.read_picture(path)


def lung_coverage(scan: Scan, decode: Callable[[int], np.ndarray]) -> tuple[range, Coverage]:
    """The slices to take from. Only a volume in HU can be searched for lung; anything else is taken whole."""
    span = lung_span(scan.count, decode) if scan.hounsfield and scan.count > 1 else range(scan.count)
    return span, Coverage(
        len(span) * scan.step * scan.hounsfield, len(span) > 0 and span.start > 0 and span.stop < scan.count
    )


def read_scan(path: str | Path) -> Scan:
    """A picture, a volume, a DICOM file, or a folder or zip with one DICOM study."""
    path = Path(path).expanduser()
    if not path.is_dir() and not archives.is_archive(path):
        with reading(path):
            scan = read_file(path)
            scan.slices  # noqa: B018 - decoded here, so that damage is reported with the file's name
        return scan
    headers = []
    for file in walk(path):
        with reading(file):
            if not any(map(is_hidden, file.relative_to(path).parts)) and kind_of(file) == "dicom":
                headers.append(dicom.read_header(file))
    chosen, left_out = find_series(headers)
    if not chosen:
        raise InputError(listed(f"{path} holds no axial CT series.", sorted(set(left_out.values()))))
    if len(chosen) > 1:
        raise InputError(f"{path} holds {len(chosen)} scans. Pass one of them, or use load_cohort.")

    def coverage(series: list[dicom.Header]) -> Coverage:
        return lung_coverage(one := read_series(series), one.decode)[1]

    with reading(path):
        scan = read_series(best_of(chosen[0], coverage) if chosen[0][1:] else chosen[0][0])
        scan.slices  # noqa: B018
    return scan
