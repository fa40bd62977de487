"""From sources to one cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ctensemble.data.cohort import PERSONAL, TAGS, Cohort
from ctensemble.data.decoding import decode_all
from ctensemble.data.store import Reading
from ctensemble.data.understood import lookalikes, tallied, understood
from ctensemble.errors import InputError, listed, unknown
from ctensemble.progress import announce
from ctensemble.readers.archives import is_archive
from ctensemble.readers.names import loose, split_named
from ctensemble.readers.selection import MAX_SLICES, WINDOWS
from ctensemble.sources import folders, sheets
from ctensemble.sources.classes import one_spelling, spelling
from ctensemble.sources.labels import labelled_by_sheet
from ctensemble.sources.manifest import read_manifest
from ctensemble.sources.phantom import phantom_source
from ctensemble.sources.public import read_public
from ctensemble.sources.source import BY_FILE, Entry, Listed, Source

PUBLIC = ("covid-ct", "sars-cov-2")

Place = str | Path
Columns = str | Mapping[str, str] | None  # such as `patient=pid,label=target`


def load_cohort(
    source: Place | Sequence[Place] = "phantom",
    *,
    labels: Place | None = None,
    positive: object = None,
    window: Sequence[float] | None = None,
    max_slices: int = MAX_SLICES,
    region: str = "lungs",
    columns: Columns = None,
) -> Cohort:
    """Read `phantom`, `covid-ct`, `sars-cov-2`, a folder or a manifest, or several of them as one cohort."""
    places = [source] if isinstance(source, str | Path) else source
    if region not in WINDOWS:
        raise unknown("`region`", region, WINDOWS)
    window = WINDOWS[region] if window is None else window
    if len(window) != 2 or window[1] <= 0:
        raise InputError(f"`window` is a level and a positive width in HU, such as -600,1500; not {window}.")
    sources = [open_source(place, labels, columns) for place in places]
    check_columns_used(sources, columns)
    cohort = assemble(sources, Reading((window[0], window[1]), max_slices, region), positive)
    _check_classes(cohort, sources)
    by_source = cohort.table.groupby("source", sort=False)["label"].agg(lambda own: ", ".join(sorted(set(own))))
    if by_source.nunique() > 1:
        raise InputError(listed("Sources must have the same classes:", by_source.index + ": " + by_source))
    found = [str(Path(place).resolve()) if Path(place).exists() else str(place) for place in places]
    sheet = labels and str(Path(labels).expanduser().resolve())
    return replace(cohort, found_at={"sources": found, "labels": sheet, "columns": columns or None})


def check_columns_used(sources: Sequence[Source], columns: Columns) -> None:
    if columns and not any(source.columns for source in sources):
        raise InputError("`columns` names the columns of a manifest or of --labels, and there is neither.")


def _check_classes(cohort: Cohort, sources: Sequence[Source]) -> None:
    """A class that is lost whole, other than a folder of masks, stops the run with the reason."""
    kept, reasons = set(map(spelling, cohort.classes)), cohort.left_out
    for name, source in zip(cohort.sources, sources, strict=True):
        for label in sorted({entry.label for entry in source.entries if spelling(entry.label) not in kept}):
            own = [f"{name}/" * bool(sources[1:]) + entry.image for entry in source.entries if entry.label == label]
            if not (why := reasons[reasons["item"].isin(own)])["reason"].str.startswith("a mask").all():
                raise InputError(listed(f"Every scan of the class '{label}' was left out:", tallied(why)))
    if len(cohort.classes) < 2:
        advice = "If that is a folder that holds the class folders, pass it instead."
        advice += " These were left out:" * bool(len(reasons))
        heading = f"{cohort.name} has only one class, '{cohort.classes[0]}'; at least two are needed. {advice}"
        raise InputError(listed(heading, tallied(reasons)))


def open_source(place: Place, labels: Place | None = None, columns: Columns = None) -> Source:
    if place == "phantom":
        return phantom_source()
    path = Path(place).expanduser()
    if place in PUBLIC and not path.exists():
        from ctensemble.sources.download import fetch

        path = fetch(str(place))
    if not str(place) or not path.exists():
        raise InputError(f"'{place}' does not exist. A source is phantom, {', '.join(PUBLIC)}, a folder or a manifest.")
    if path.is_dir() or is_archive(path):
        if labels is not None:
            return labelled_by_sheet(path, Path(labels).expanduser(), sheets.named_columns(columns))
        return path.is_dir() and read_public(path) or folders.class_folders(path)
    if path.suffix.lower() not in sheets.SUFFIXES:
        raise InputError(f"{place} is not a folder, a zip or a manifest (CSV or xlsx).")
    if labels is not None:
        raise InputError(f"--labels is for a folder of scans. The manifest {place} carries its own.")
    return read_manifest(path, sheets.named_columns(columns))


def assemble(
    sources: Sequence[Source],
    reading: Reading,
    positive: object = None,
    images: Sequence[str] = (),
    asked: bool = False,
) -> Cohort:
    """Decode every scan, refuse all the unreadable ones in one error, and say what was understood.

    Slices named in `images` are taken in place of those that would be chosen. `asked` is for `predict`.
    """
    names: list[str] = []
    rows: list[dict[str, Any]] = []
    absent: dict[str, str] = {}
    left_out, notes, readers, problems = [], [], {}, []
    for source in sources:
        name = source.name if source.name not in names else f"{source.name}-{len(names) + 1}"
        names.append(name)
        prefix, before = f"{name}/" if len(sources) > 1 else "", len(rows)
        site = name if source.known_as else f"source-{len(names)}"  # a folder's name may be a person's
        for entry, path, note in decode_all(source, reading, _slices_of(images, prefix), asked):
            if entry.split and not split_named(entry.split):
                source.problems.append(f"{entry.image}: the split '{entry.split}' is not train, validation or test")
            rows += _rows(entry, name, site, prefix, path, note)
            notes += [(prefix + entry.image, text) for text in note["notes"]]
            readers[prefix + entry.image] = entry.read
        problems += source.problems
        left_out += [(prefix + what, why) for what, why in source.left_out]
        absent |= {prefix + patient: why for patient, why in source.absent.items()}
        if len(rows) == before and not source.problems:
            reasons = tallied(pd.DataFrame(source.left_out, columns=["item", "reason"]))
            raise InputError(listed(f"{source.name} holds no CT scan that can be used. Left out:", reasons))
    if problems:
        raise InputError(listed(f"These cannot be read ({len(problems)}). Mend or remove them:", problems))
    table = pd.DataFrame(rows).assign(copy=0, one_sided=False, transform=None, inferred=False)
    others = pd.DataFrame(table.pop("others").tolist()).fillna("")
    headings = {name: f"{name} (sheet)" if name in (*table, "group", "stratum") else name for name in others}
    table = table.join(others.rename(columns=headings))
    for column in "label", "site":
        table[column] = table[column].map(one_spelling(table[column]))
    cohort = Cohort(
        table,
        "+".join(names),
        tuple(sorted(set(table["label"]) - {""})),
        {name: source.known_as for name, source in zip(names, sources, strict=True)},
        pd.DataFrame(left_out, columns=["item", "reason"]),
        reading,
        readers,
        positive,
        notes=pd.DataFrame(notes + lookalikes(table), columns=["item", "reason"]),
        headings=headings,
        absent={patient: absent[patient] for patient in sorted(absent.keys() - set(table["patient"]))},
    )
    announce(understood(cohort, [source.columns for source in sources]))
    return cohort


def _slices_of(images: Sequence[str], prefix: str) -> dict[str, list[int]]:
    slices: dict[str, list[int]] = {}
    for scan, _, index in (image.removeprefix(prefix).rpartition("#") for image in images if image.startswith(prefix)):
        if index.isdigit():
            slices.setdefault(scan, []).append(int(index))
    return {scan: sorted(set(indices)) for scan, indices in slices.items()}


def _rows(entry: Entry, source: str, site: str, prefix: str, path: str, note: dict[str, Any]) -> list[dict[str, Any]]:
    volume, scan = note["count"] > 1, prefix + entry.image
    patient = entry.patient or (entry.image if volume else "")
    shared = {
        "patient": patient and prefix + patient,
        "site": entry.site or site,
        "named_by": entry.named_by if entry.patient else BY_FILE,
        "split": split_named(entry.split),
        "source": source,
        "scan": scan,
        "volume": volume,
        "format": note["format"],
        "height": note["shape"][0],
        "width": note["shape"][1],
        **{tag: note["tags"].get(tag, "") for tag in TAGS},
        **{column: note["tags"].get(tag, "") for tag, column in PERSONAL.items()},
        "namesake": entry.person or (entry.namesake and prefix + loose(entry.namesake)),
        "store": path,
    }
    images = [f"{scan}#{index}" if volume else scan for index in note["indices"]]
    listed = [entry.slices.get(index, Listed(entry.label, entry.others)) for index in note["indices"]]
    return [
        {"image": image, "label": label, **shared, "original": image, "key": key, "position": at, "others": others}
        for at, (image, key, (label, others)) in enumerate(zip(images, note["keys"], listed, strict=True))
    ]
