"""The two public sets: recognising a folder as one, and reading its labels, patients and split."""

import re
from pathlib import Path

import pandas as pd

from ctensemble.errors import InputError, listed
from ctensemble.readers.names import SPLITS, stem
from ctensemble.readers.read import is_hidden
from ctensemble.sources.folders import class_folders
from ctensemble.sources.source import Source

COVID, CONTROL = "COVID", "non-COVID"
COVID_CT_CLASSES = {"CT_COVID": COVID, "CT_NonCOVID": CONTROL}
COVID_SHEET, CONTROL_SHEET = "COVID-CT-MetaInfo.xlsx", "NonCOVID-CT-MetaInfo.csv"
SPLIT_FILES = {
    f"Data-split/{folder[3:]}/{part}{folder}.txt": (folder, part)
    for folder in COVID_CT_CLASSES
    for part in ("train", "val", "test")
}


def read_public(folder: Path) -> Source | None:
    """The folder as the public set that it is laid out as, if any."""
    for images in folder, folder / "Images-processed":
        sheets = (folder / COVID_SHEET).exists() and (folder / CONTROL_SHEET).exists()
        if sheets and all((images / name).is_dir() for name in COVID_CT_CLASSES):
            return _covid_ct(folder, images)
    classes = [path for path in folder.iterdir() if path.is_dir() and not is_hidden(path.name)]
    if {path.name for path in classes} != {COVID, CONTROL}:
        return None
    names = [file.name for path in classes for file in path.iterdir() if not is_hidden(file.name)]
    if not names or not all(re.fullmatch(r"(Non-)?Covid \(\d+\)\.png", name) for name in names):
        return None
    source = class_folders(folder)
    source.name = source.known_as = "sars-cov-2"
    return source


def _covid_ct(folder: Path, images: Path) -> Source:
    missing = [name for name in SPLIT_FILES if not (folder / name).exists()]
    if 0 < len(missing) < len(SPLIT_FILES):
        raise InputError(listed(f"{folder} is laid out as COVID-CT, but lacks:", missing))
    sheets = {
        "CT_COVID": pd.read_excel(folder / COVID_SHEET, dtype=str, header=None).iloc[:, :2],
        "CT_NonCOVID": pd.read_csv(folder / CONTROL_SHEET, dtype=str)[["image name", "patient id"]],
    }
    patients = {  # some names in the workbook lack their extension
        (kind, name.strip().removesuffix(".png").removesuffix(".jpg")): patient.strip()
        for kind, sheet in sheets.items()
        for name, patient in sheet.dropna().to_numpy()
    }
    splits = {
        (kind, stem(name.strip())): SPLITS[part]
        for file, (kind, part) in SPLIT_FILES.items()
        if not missing
        for name in (folder / file).read_text(encoding="utf-8").splitlines()
    }
    source = class_folders(images)
    source.name = source.known_as = "covid-ct"
    source.left_out = [(name, why) for name, why in source.left_out if name.startswith(tuple(COVID_CT_CLASSES))]
    for entry in source.entries:
        key = entry.label, stem(entry.files[0].name)
        if key not in patients or splits and key not in splits:
            source.problems.append(f"{entry.image}: COVID-CT's lists of patients and splits do not name it")
            continue
        entry.namesake = entry.patient = patients[key]
        entry.named_by = "COVID-CT's lists"
        entry.label, entry.split = COVID_CT_CLASSES[entry.label], splits.get(key, "")
    return source
