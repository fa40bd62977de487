"""Telling what a file is, and reading one scan from a path."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctensemble.errors import InputError, listed
from ctensemble.readers import dicom, nifti, pictures
from ctensemble.readers.names import natural
from ctensemble.readers.scan import Scan
from ctensemble.readers.series import choose_series

SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in SYSTEM_FILES


def walk(folder: Path) -> list[Path]:
    """Every file below a folder, in natural order, following links but never in a circle."""
    found, visited = [], set()

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = [name for name in sorted(folders, key=natural) if Path(parent, name).resolve() not in visited]
        found += [Path(parent, name) for name in sorted(files, key=natural)]
    return found


def kind_of(path: Path) -> str | None:
    """`dicom`, `nifti` or `picture`, by content first; None for a file that does not claim to be a scan."""
    name = path.name.casefold()
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        return None
    with path.open("rb") as file:
        start = file.read(132)
    if dicom.is_dicom(start):
        return "dicom"
    if name.endswith(nifti.SUFFIXES):
        return "nifti"
    if start.startswith(pictures.SIGNATURES) or name.endswith(pictures.SUFFIXES + dicom.SUFFIXES):
        return "picture"
    return None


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
        return dicom.read_series([header])
    return nifti.read_nifti(path) if kind == "nifti" else pictures.read_picture(path)


def read_scan(path: str | Path) -> Scan:
    """A picture, a NIfTI file, a DICOM file, or a folder with one DICOM study."""
    path = Path(path).expanduser()
    if not path.is_dir():
        with reading(path):
            scan = read_file(path)
            scan.slices  # noqa: B018 - decoded here, so that damage is reported with the file's name
        return scan
    headers = []
    for file in walk(path):
        with reading(file):
            if not any(map(is_hidden, file.relative_to(path).parts)) and kind_of(file) == "dicom":
                headers.append(dicom.read_header(file))
    chosen, left_out = choose_series(headers)
    if not chosen:
        raise InputError(listed(f"{path} holds no axial CT series.", sorted(set(left_out.values()))))
    if len(chosen) > 1:
        raise InputError(f"{path} holds {len(chosen)} scans. Pass one of them, or use load_cohort.")
    with reading(path):
        scan = dicom.read_series(chosen[0])
        scan.slices  # noqa: B018
    return scan
