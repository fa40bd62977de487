"""Writing files so that a crash or a second process never leaves half of one."""

import errno
import hashlib
import json
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ctensemble.errors import InputError


class CannotWrite(InputError):
    pass


@contextmanager
def writing_in(folder: Path, advice: str = "") -> Iterator[None]:
    """Turns the disk's refusal into a message that names the folder and the cause."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = "its disk is full. Free some space (`ctensemble cache --clear`); the same command then resumes"
        elif error.errno == errno.EROFS:
            cause = "its disk is read-only"
        elif error.errno in (errno.EACCES, errno.EPERM):
            cause = "this user has no permission; it may belong to another"
            cause += ", or a file in it is open in another program" * (sys.platform == "win32")
        else:
            raise
        advice = advice or "CTENSEMBLE_CACHE moves the cache, and --out the results."
        raise CannotWrite(f"Cannot write in {folder}: {cause}. {advice}") from error


def check_writable(path: Path, advice: str) -> None:
    """Before the work, and without leaving anything behind."""
    folder = next(one for one in (path.absolute(), *path.absolute().parents) if one.exists())
    if not folder.is_dir():
        raise CannotWrite(f"Cannot write in {path}: {folder} is a file. {advice}")
    with writing_in(folder, advice), tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(bytes(2**16))


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes. A `private` one is its owner's alone."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    with writing_in(path.parent):
        path.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        scratch.touch(0o600 if private else 0o666)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def write(path: Path, content: bytes | str, private: bool = False) -> None:
    with replacing(path, private) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: Any) -> None:
    write(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(*parts: Any) -> str:
    """A content key for bytes and JSON values."""
    state = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        state.update(b"%d:" % len(data))
        state.update(data)
    return state.hexdigest()[:32]


def file_digest(path: Path) -> str:
    return stream_digest(path.open("rb"))


def stream_digest(file: Any) -> str:
    with file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def code_digest(*patterns: str) -> str:
    """A key for the package's own source files, so that a change to them never meets a stale result."""
    package = Path(__file__).parents[1]
    return digest(*[path.read_bytes() for pattern in patterns for path in sorted(package.glob(pattern))])
