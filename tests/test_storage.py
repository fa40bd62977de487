"""Nothing of the user's is deleted, nothing damaged is believed, and nothing private is left open."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest

from ctensemble import InputError, Study, cross_predict, load_cohort, predict, split
from ctensemble.storage import cache
from ctensemble.storage.files import write
from factories import command, phantom_cohort, tiny


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def test_the_cache_drops_its_oldest_files_but_not_those_in_use(empty_cache):
    paths = [cache.folder("fits") / f"{digit * 32}.safetensors" for digit in "012"]
    for age, path in enumerate(paths):
        write(path, bytes(100))
        os.utime(path, (age, age) if age < 2 else None)
    cache.trim(250)
    assert [path.exists() for path in paths] == [False, True, True]
    cache.trim(0)
    assert [path.exists() for path in paths] == [False, False, True]
    assert "is using the cache" in command("cache", "--clear", status=2)


@pytest.mark.parametrize("way", ["clear", "trim"])
def test_only_what_we_made_is_deleted_and_only_its_owner_reads_it(empty_cache, way):
    names = (
        "checkpoints/best.safetensors",
        "slices/ab/1.png",
        "fits/a.npy",
        "partial/mine.ipynb",
        "leases/2024-flat.pdf",
    )
    for name in names:
        write(empty_cache / name, "mine")
    mine, cohort = files_in(empty_cache), phantom_cohort(16, 1)
    cross_predict([tiny(epochs=1, trained_layers=0)], cohort, split(cohort, 1))
    ours = {path for path in files_in(empty_cache) - mine if path.stat().st_size}
    assert len(ours) > 16 and not any(path.stat().st_mode & 0o077 for path in ours)
    cache._leases.pop(empty_cache).release()
    cache.clear() if way == "clear" else cache.trim(0)
    assert files_in(empty_cache) == mine


def test_a_cache_is_shared_on_request(empty_cache, monkeypatch):
    monkeypatch.setenv("CTENSEMBLE_CACHE_SHARED", "1")
    umask = os.umask(0o007)
    try:
        phantom_cohort(2, 1)
    finally:
        os.umask(umask)
    assert {path.stat().st_mode & 0o067 for path in (empty_cache / "slices").rglob("*")} == {0o060}


def test_a_damaged_model_is_refused(finished, manifest, tmp_path):
    path = next(shutil.copytree(finished, tmp_path / "run").glob("models/*.safetensors"))
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    with pytest.raises(InputError, match=f"{path.name} is missing or damaged"):
        predict(tmp_path / "run", manifest, out=tmp_path / "out")


def refusing(code):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    return refuse


def test_a_full_disk_is_a_clear_error_and_damages_nothing(tmp_path, monkeypatch):
    write(tmp_path / "file", "before")
    monkeypatch.setattr(Path, "write_bytes", refusing(errno.ENOSPC))
    with pytest.raises(InputError, match="is full"):
        write(tmp_path / "file", "after")
    assert {path: path.read_text() for path in files_in(tmp_path)} == {tmp_path / "file": "before"}


@pytest.mark.parametrize("method", ["mkdir", "touch"])
def test_another_users_cache_is_blamed_and_not_the_scans(manifest, empty_cache, monkeypatch, method):
    load_cohort(manifest)
    monkeypatch.setattr(Path, method, refusing(errno.EACCES))
    with pytest.raises(InputError, match="^Cannot write in .*may belong to another.*CTENSEMBLE_CACHE"):
        load_cohort(manifest)


@pytest.mark.parametrize(("code", "cause"), [(errno.EROFS, "read-only"), (errno.ENOSPC, "full")])
def test_an_out_that_cannot_be_written_is_refused_before_any_training(tmp_path, monkeypatch, code, cause):
    monkeypatch.setattr(tempfile, "TemporaryFile", refusing(code))
    with pytest.raises(InputError, match=f"disk is {cause}.*another folder for `out`"):
        Study("et-net", {"out": tmp_path / "run"})


def test_no_open_file_is_deleted_as_windows_would_refuse(empty_cache, monkeypatch):
    unlink = Path.unlink

    def as_on_windows(path, **options):
        if str(path) in [file.path for file in psutil.Process().open_files()]:
            raise PermissionError(errno.EACCES, "in use")
        unlink(path, **options)

    paths = [cache.folder("fits") / f"{digit * 32}.safetensors" for digit in "01"]
    for path in (*paths, stale := empty_cache / "leases" / f"1-{'0' * 32}"):
        write(path, bytes(100))
        os.utime(path, (0, 0))
    monkeypatch.setattr(Path, "unlink", as_on_windows)
    with paths[0].open():
        cache.trim(0)
    assert [path.exists() for path in (*paths, stale)] == [True, False, False]
