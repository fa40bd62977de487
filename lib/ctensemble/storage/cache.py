"""Where derived data lives between runs, and how it is kept within its limit."""

import os
import re
import time
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path

from ctensemble.errors import InputError
from ctensemble.storage.files import check_writable, writing_in

HASH = "[0-9a-f]{32}"
DERIVED = {  # the names that we give our files. The folder may be the user's, and nothing else in it is touched.
    "slices": rf"([0-9a-f]{{2}}/|examples-){HASH}\.safetensors",
    "activations": rf"{HASH}/({HASH}\.npy|lock)|(lungs|heat|probe)-{HASH}\.safetensors",
    "fits": rf"(frozen-)?{HASH}(-{HASH}|-leaning)?\.safetensors",
    "checkpoints": rf"{HASH}\.safetensors",
    "partial": rf"[^/]+-{HASH}\.ipynb",
}
SCRATCH = rf"(.*/)?\.{HASH}\.partial"
DEFAULT_LIMIT_GB = 20
ADVICE = "Set CTENSEMBLE_CACHE to a folder of your own. To share one, its owner sets CTENSEMBLE_CACHE_SHARED=1."

_leases: dict[Path, BaseFileLock] = {}


def root() -> Path:
    return Path(os.environ.get("CTENSEMBLE_CACHE") or user_cache_path("ctensemble")).expanduser().resolve()


def is_private() -> bool:
    return os.environ.get("CTENSEMBLE_CACHE_SHARED", "0") == "0"


def folder(section: str) -> Path:
    """A section of the cache. Asking for one takes a lease that lasts as long as this process."""
    base, mode = root(), 0o700 if is_private() else 0o777
    with writing_in(base, ADVICE):
        if base not in _leases:
            check_writable(base, ADVICE)
            base.mkdir(mode, parents=True, exist_ok=True)
            if is_private() and not os.environ.get("CTENSEMBLE_CACHE"):  # ours alone, whoever made it
                base.chmod(mode)
            (base / "leases").mkdir(mode, exist_ok=True)
            lease = FileLock(base / "leases" / f"{time.time():.0f}-{uuid.uuid4().hex}", thread_local=False)
            lease.acquire()
            _leases[base] = lease
        (base / section).mkdir(mode, parents=True, exist_ok=True)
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
        excess -= size * _delete(path)


def clear() -> None:
    """Delete everything that can be computed again. Downloaded data sets stay."""
    if _oldest_lease() < float("inf"):
        raise InputError(f"A run or a notebook is using the cache in {root()}. Clear it when that has ended.")
    for _, _, path in (file for section in DERIVED for file in _files(section)):
        path.unlink(missing_ok=True)
        if path.parent.parent != root():
            with suppress(OSError):  # until it is empty
                path.parent.rmdir()


def _delete(path: Path) -> bool:
    """Windows refuses while any process has the file open. It then waits for a later run."""
    with suppress(PermissionError):
        path.unlink(missing_ok=True)
    return not path.exists()


def _files(section: str) -> list[tuple[float, int, Path]]:
    found, ours = [], re.compile(f"{DERIVED.get(section, '.*')}|{SCRATCH}")
    for path in (root() / section).rglob("*"):
        with suppress(FileNotFoundError):  # another run may rename its scratch files as we look
            if path.is_file() and ours.fullmatch(path.relative_to(root() / section).as_posix()):
                status = path.stat()
                found.append((status.st_mtime, status.st_size, path))
    return found


def _oldest_lease() -> float:
    oldest = float("inf")
    for lease in (path for path in (root() / "leases").glob("*") if re.fullmatch(rf"\d+-{HASH}", path.name)):
        try:
            with FileLock(lease, timeout=0):
                pass
        except Timeout:
            oldest = min(oldest, float(lease.name.split("-")[0]) - 1)
        else:
            _delete(lease)
    return oldest
