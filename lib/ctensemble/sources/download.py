"""Fetching the public sets into the cache."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import pooch
from filelock import FileLock

from ctensemble.errors import InputError
from ctensemble.progress import DownloadBar
from ctensemble.storage import cache


@dataclass(frozen=True)
class File:
    name: str
    checksum: str
    zipped: bool = True


@dataclass(frozen=True)
class Download:
    home: str
    mirrors: tuple[str, ...]
    files: tuple[File, ...]


TABLES = {
    "COVID-CT-MetaInfo.xlsx": "b6aa93a8fbc3b55b48c7aed0570203d0e2a29cb4792b457fca2648ab0455a8f3",
    "NonCOVID-CT-MetaInfo.csv": "d45a4b8af92ce2bac3085f6c1f8e0f324dbf3223565aeee7fbd877c3cb3090c9",
    "Data-split/COVID/trainCT_COVID.txt": "3d448eb4cc63a7396ecd450c54c2620b7779ec85310c73b47aa29d8b91cdbc1e",
    "Data-split/COVID/valCT_COVID.txt": "4dd20c66e465a4cabd8e3e5625c83300c8938516d782f3d04761ded13eac124c",
    "Data-split/COVID/testCT_COVID.txt": "39a840012d648b0bacead20300c41413402117a67eb2ac5d9c9bc7c8f8b71474",
    "Data-split/NonCOVID/trainCT_NonCOVID.txt": "e628fa215718c258116e54165b1aa640c65fbc8b2db325c4aa2f0089cc0040be",
    "Data-split/NonCOVID/valCT_NonCOVID.txt": "2d5d2078b614fecd04a4fb33648c2b3f83adc9309899e9d53c3e61a1ac7a8a13",
    "Data-split/NonCOVID/testCT_NonCOVID.txt": "9de2786eb411bdbeff546148106640e659596927825241e80ba3521b159c3a01",
}
DOWNLOADS = {
    "covid-ct": Download(
        "https://github.com/zziyifan/COVID-CT",
        tuple(f"https://raw.githubusercontent.com/{owner}/COVID-CT/master/" for owner in ("zziyifan", "UCSD-AI4H")),
        (
            File("Images-processed/CT_COVID.zip", "md5:302d5a9df44321a6d4dce24db6fada89"),
            File("Images-processed/CT_NonCOVID.zip", "md5:7d372187a33ae18d1bb5ec63c7cc65cf"),
            *(File(name, f"sha256:{checksum}", False) for name, checksum in TABLES.items()),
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
    download, archive = DOWNLOADS[name], file.zipped
    target = folder / ".archives" / Path(file.name).name if archive else folder / file.name
    for mirror in download.mirrors:
        try:
            progress = archive and DownloadBar(desc=target.name, total=1, unit="B", unit_scale=True)
            pooch.retrieve(mirror + file.name, file.checksum, target.name, target.parent, progressbar=progress)
            if archive:
                with zipfile.ZipFile(target) as zipped:
                    zipped.extractall(folder)
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            target.unlink(missing_ok=True)
            cause = error
        else:
            return
    raise InputError(
        f"Could not download {file.name} of {name}: {cause}\n"
        f"Get the set from {download.home}, unzip its images, and pass its folder: --data FOLDER"
    )
