"""Fetching the public sets into the cache."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pooch
from filelock import FileLock

from ctensemble.errors import InputError
from ctensemble.progress import DownloadBar
from ctensemble.sources.public import CONTROL_SHEET, COVID_SHEET, SPLIT_FILES
from ctensemble.storage import cache


@dataclass(frozen=True)
class File:
    name: str
    checksum: str | None = None
    rows: int | None = None  # checked where the publisher's file has no known checksum


@dataclass(frozen=True)
class Download:
    home: str
    mirrors: tuple[str, ...]
    files: tuple[File, ...]


DOWNLOADS = {
    "covid-ct": Download(
        "https://github.com/UCSD-AI4H/COVID-CT",
        tuple(f"https://raw.githubusercontent.com/{owner}/COVID-CT/master/" for owner in ("UCSD-AI4H", "zziyifan")),
        (
            File("Images-processed/CT_COVID.zip", "md5:302d5a9df44321a6d4dce24db6fada89"),
            File("Images-processed/CT_NonCOVID.zip", "md5:7d372187a33ae18d1bb5ec63c7cc65cf"),
            File(COVID_SHEET, rows=350),
            File(CONTROL_SHEET, rows=398),
            *(File(name, rows=rows) for name, rows in zip(SPLIT_FILES, (191, 60, 98, 234, 58, 105), strict=True)),
        ),
    ),
    "sars-cov-2": Download(
        "https://www.kaggle.com/datasets/plameneduardo/sarscov2-ctscan-dataset",
        ("https://www.kaggle.com/api/v1/datasets/download/plameneduardo/",),
        (File("sarscov2-ctscan-dataset", "sha256:1df9c4555fbae535fb2ca97132a94eefa88e7092f24a94d5f254ab97c0846c2a"),),
    ),
}


def fetch(name: str) -> Path:
    """The set's folder, downloading what it lacks."""
    download, folder = DOWNLOADS[name], cache.folder("downloads") / name
    folder.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / ".complete").exists():
            for file in download.files:
                _fetch_file(name, file, folder)
            (folder / ".complete").touch()
    return folder


def _fetch_file(name: str, file: File, folder: Path) -> None:
    download, archive = DOWNLOADS[name], file.checksum is not None
    target = folder / ".archives" / Path(file.name).name if archive else folder / file.name
    for mirror in download.mirrors:
        try:
            progress = archive and DownloadBar(desc=target.name, total=1, unit="B", unit_scale=True)
            pooch.retrieve(mirror + file.name, file.checksum, target.name, target.parent, progressbar=progress)
            if archive:
                with zipfile.ZipFile(target) as zipped:
                    zipped.extractall(folder)
            elif (rows := _rows(target)) != file.rows:
                raise ValueError(f"it has {rows} rows, not {file.rows}")
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            target.unlink(missing_ok=True)
            cause = error
        else:
            return
    raise InputError(
        f"Could not download {file.name} of {name}: {cause}\n"
        f"Get the set from {download.home}, unzip its images, and pass its folder: --data FOLDER"
    )


def _rows(path: Path) -> int:
    if path.suffix == ".xlsx":
        return len(pd.read_excel(path, header=None).iloc[:, 0].dropna())
    return sum(bool(line.strip()) for line in path.read_text(encoding="utf-8").splitlines())
