"""Files inside a zip, as paths that go through it: `study.zip/IM1`. Nothing is unpacked to disk."""

import io
from functools import lru_cache
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from ctensemble.errors import InputError

LARGEST = 4_000_000_000  # bytes of one member


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


@lru_cache(maxsize=16)
def _archive(path: Path, modified: int) -> ZipFile:
    return ZipFile(path)


def members(path: Path) -> list[Path]:
    listed = _archive(path, path.stat().st_mtime_ns).infolist()
    if any(member.flag_bits & 1 for member in listed):
        raise InputError("it has a password. Unzip it")
    if any(member.filename.startswith("/") or ".." in member.filename.split("/") for member in listed):
        raise InputError("it names files outside itself. Unzip it")
    return [path / member.filename for member in listed if not member.is_dir()]


def archive_of(path: Path) -> Path | None:
    return next((parent for parent in path.parents if is_archive(parent)), None)


def opened(path: Path, most: int = -1) -> IO[bytes]:
    """A member is read into memory, up to `most` bytes, since readers seek and a compressed stream does that slowly."""
    if (archive := archive_of(path)) is None:
        return path.open("rb")
    zipped, name = _archive(archive, archive.stat().st_mtime_ns), path.relative_to(archive).as_posix()
    member = zipped.getinfo(name if name in zipped.NameToInfo else f"./{name}")
    if member.file_size > LARGEST:
        raise InputError(f"it is past the limit of {LARGEST:,} bytes for a file in a zip")
    with zipped.open(member) as file:
        return io.BytesIO(file.read(most))
