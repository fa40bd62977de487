"""Where derived data lives between runs, and how it is kept within its limit."""

import os
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path

from ctensemble.errors import InputError

DERIVED = ("slices", "activations", "fits", "checkpoints", "partial")
DEFAULT_LIMIT_GB = 20

_leases: dict[Path, BaseFileLock] = {}


def root() -> Path:
    return Path(os.environ.get("CTENSEMBLE_CACHE") or user_cache_path("ctensemble")).expanduser().resolve()


def folder(section: str) -> Path:
    """A section of the cache. Asking for one takes a lease that lasts as long as this process."""
    base = root()
    if base not in _leases:
        try:
            (base / "leases").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write the cache in {base}: {error.strerror}. Set CTENSEMBLE_CACHE.") from error
        _leases[base] = FileLock(base / "leases" / f"{time.time():.0f}-{uuid.uuid4().hex}", thread_local=False)
        _leases[base].acquire()
    return base / section


def limit_bytes() -> float:
    text = os.environ.get("CTENSEMBLE_CACHE_GB", str(DEFAULT_LIMIT_GB))
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"CTENSEMBLE_CACHE_GB must be a number of gigabytes, not '{text}'.") from None


def usage() -> dict[str, int]:
    return {section: sum(size for _, size, _ in _files(section)) for section in (*DERIVED, "downloads")}


def trim(limit: float | None = None) -> None:
    """Delete the least recently used files down to the limit, sparing what a live process has used."""
    files = sorted(file for section in DERIVED for file in _files(section))
    excess = sum(size for _, size, _ in files) - (limit_bytes() if limit is None else limit)
    spared_since = _oldest_lease()
    for used, size, path in files:
        if excess <= 0 or used >= spared_since:
            break
        path.unlink(missing_ok=True)
        excess -= size


def clear() -> None:
    """Delete everything that can be computed again. Downloaded data sets stay."""
    if _oldest_lease() < float("inf"):
        raise InputError(f"A run or a notebook is using the cache in {root()}. Clear it when that has ended.")
    for section in DERIVED:
        if (root() / section).exists():
            shutil.rmtree(root() / section)


def _files(section: str) -> list[tuple[float, int, Path]]:
    found = []
    for path in (root() / section).rglob("*"):
        with suppress(FileNotFoundError):  # another run may rename its scratch files as we look
            if path.is_file():
                status = path.stat()
                found.append((status.st_mtime, status.st_size, path))
    return found


def _oldest_lease() -> float:
    oldest = float("inf")
    for lease in (root() / "leases").glob("*"):
        try:
            with FileLock(lease, timeout=0):
                lease.unlink(missing_ok=True)
        except Timeout:
            oldest = min(oldest, float(lease.name.split("-")[0]) - 1)
    return oldest
