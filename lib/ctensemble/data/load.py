"""From sources to one cohort."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ctensemble.data.classes import one_spelling
from ctensemble.data.cohort import Cohort
from ctensemble.data.store import Reading, stored
from ctensemble.errors import InputError, listed
from ctensemble.progress import announce, bar
from ctensemble.readers.names import SPLITS, loose
from ctensemble.readers.read import reading as naming
from ctensemble.readers.selection import LUNG_WINDOW, MAX_SLICES
from ctensemble.sources import folders, sheets
from ctensemble.sources.manifest import read_manifest
from ctensemble.sources.phantom import phantom_source
from ctensemble.sources.public import read_public
from ctensemble.sources.source import Entry, Source
from ctensemble.storage.files import DiskFull, file_digest

PUBLIC = ("covid-ct", "sars-cov-2")
TAGS = ("manufacturer", "kernel", "thickness")

Place = str | Path


def load_cohort(
    source: Place | Sequence[Place] = "phantom",
    *,
    labels: Place | None = None,
    positive: object = None,
    window: Sequence[float] = LUNG_WINDOW,
    max_slices: int = MAX_SLICES,
) -> Cohort:
    """Read `phantom`, `covid-ct`, `sars-cov-2`, a folder or a manifest, or several of them as one cohort."""
    places = [source] if isinstance(source, str | Path) else source
    if len(window) != 2 or window[1] <= 0:
        raise InputError(f"`window` is a level and a positive width in HU, such as -600,1500; not {window}.")
    sources = [open_source(place, labels) for place in places]
    cohort = assemble(sources, Reading((window[0], window[1]), max_slices), positive)
    if len(cohort.classes) < 2:
        raise InputError(
            f"{cohort.name} has only one class, '{cohort.classes[0]}'; at least two are needed. "
            "If that is a folder that holds the class folders, pass it instead."
        )
    by_source = cohort.table.groupby("source", sort=False)["label"].agg(lambda own: ", ".join(sorted(set(own))))
    if by_source.nunique() > 1:
        raise InputError(listed("Sources must have the same classes:", by_source.index + ": " + by_source))
    found = [str(Path(place).resolve()) if Path(place).exists() else str(place) for place in places]
    return replace(cohort, found_at={"sources": found, "labels": labels and str(Path(labels).expanduser().resolve())})


def open_source(place: Place, labels: Place | None = None) -> Source:
    if place == "phantom":
        return phantom_source()
    path = Path(place).expanduser()
    if place in PUBLIC and not path.exists():
        from ctensemble.sources.download import fetch

        path = fetch(str(place))
    if not str(place) or not path.exists():
        raise InputError(f"'{place}' does not exist. A source is phantom, {', '.join(PUBLIC)}, a folder or a manifest.")
    if path.is_dir():
        if labels is not None:
            return folders.labelled_by_sheet(path, Path(labels).expanduser())
        return read_public(path) or folders.class_folders(path)
    if path.suffix.lower() not in sheets.SUFFIXES:
        raise InputError(f"{place} is neither a folder nor a manifest (CSV or xlsx).")
    if labels is not None:
        raise InputError(f"--labels is for a folder of scans. The manifest {place} carries its own.")
    return read_manifest(path)


def assemble(sources: Sequence[Source], reading: Reading, positive: object = None) -> Cohort:
    """Decode every scan, and refuse all the unreadable ones in one error."""
    names: list[str] = []
    rows: list[dict[str, Any]] = []
    left_out, readers, problems = [], {}, []
    for source in sources:
        name = source.name if source.name not in names else f"{source.name}-{len(names) + 1}"
        names.append(name)
        prefix = f"{name}/" if len(sources) > 1 else ""
        before = len(rows)
        for entry, result in zip(source.entries, _decode_all(source, reading), strict=True):
            if isinstance(result, str):
                source.problems.append(result)
            elif entry.split and entry.split.casefold() not in SPLITS:
                source.problems.append(f"{entry.image}: the split '{entry.split}' is not train, validation or test")
            elif not result[1]["indices"]:
                source.left_out.append((entry.image, "no slice shows lung"))
            else:
                rows += _rows(entry, name, prefix, *result)
                readers[prefix + entry.image] = entry.read
        problems += source.problems
        left_out += [(prefix + what, why) for what, why in source.left_out]
        if len(rows) == before and not source.problems:
            reasons = [f"{what}: {why}" for what, why in source.left_out[:20]]
            raise InputError(listed(f"{source.name} holds no CT scan that can be used.", reasons))
    if problems:
        raise InputError(listed(f"These cannot be read ({len(problems)}). Mend or remove them:", problems))
    if unmatched := [what for what, why in left_out if why == folders.UNMATCHED]:
        announce(f"These ids in the sheet of labels match no scan: {', '.join(unmatched)}")
    table = pd.DataFrame(rows).assign(copy=0, one_sided=False, transform=None, inferred=False)
    for column in "label", "site":
        table[column] = table[column].map(one_spelling(table[column]))
    return Cohort(
        table,
        "+".join(names),
        tuple(sorted(set(table["label"]) - {""})),
        {name: source.known_as for name, source in zip(names, sources, strict=True)},
        pd.DataFrame(left_out, columns=["item", "reason"]),
        reading,
        readers,
        positive,
    )


def _decode_all(source: Source, reading: Reading) -> list[tuple[str, dict[str, Any]] | str]:
    def decode(entry: Entry) -> tuple[str, dict[str, Any]] | str:
        try:
            with naming(entry.files[0] if len(entry.files) == 1 else entry.image):
                return stored(entry.content or [file_digest(path) for path in entry.files], entry.read, reading)
        except InputError as error:
            if isinstance(error.__cause__, DiskFull):
                raise error.__cause__ from None
            return str(error)

    results = []
    threads = min(4, os.cpu_count() or 1)  # each may hold a whole volume
    with ThreadPoolExecutor(threads) as pool, bar("Reading", len(source.entries), "scans") as progress:
        for result in pool.map(decode, source.entries):
            results.append(result)
            progress.update()
    return results


def _rows(entry: Entry, source: str, prefix: str, path: str, note: dict[str, Any]) -> list[dict[str, Any]]:
    volume, scan = note["count"] > 1, prefix + entry.image
    patient = entry.patient or (entry.image if volume else "")
    shared = {
        "label": entry.label,
        "patient": patient and prefix + patient,
        "site": entry.site or source,
        "split": SPLITS.get(entry.split.casefold(), ""),
        "source": source,
        "scan": scan,
        "volume": volume,
        "format": note["format"],
        "height": note["shape"][0],
        "width": note["shape"][1],
        **{tag: note["tags"].get(tag, "") for tag in TAGS},
        "namesake": entry.person or (entry.namesake and prefix + loose(entry.namesake)),
        "store": path,
    }
    images = [f"{scan}#{index}" if volume else scan for index in note["indices"]]
    return [
        {"image": image, **shared, "original": image, "key": key, "position": position}
        for position, (image, key) in enumerate(zip(images, note["keys"], strict=True))
    ]
