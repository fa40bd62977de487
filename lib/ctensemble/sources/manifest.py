"""A sheet with one scan, or one slice of a volume, in each row."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from ctensemble.errors import InputError
from ctensemble.readers.names import stem
from ctensemble.readers.read import walk
from ctensemble.readers.volumes import is_volume
from ctensemble.sources.classes import spelling
from ctensemble.sources.discover import Found, discover, name_dicom_patients
from ctensemble.sources.sheets import Sheet, read_sheet
from ctensemble.sources.source import BY_FILE, BY_FOLDER, BY_SHEET, BY_TAG, Listed, Source


def read_manifest(path: Path, columns: Mapping[str, str], needs_labels: bool = True) -> Source:
    source = Source(path.stem)
    sheet = read_sheet(path, ["image", "label"] if needs_labels else ["image"], columns)
    rows, source.columns = sheet.rows, sheet.summary
    labelled = needs_labels or any(row.get("label") for _, row in rows)
    listed: dict[Path, tuple[dict[str, str], list[Found]]] = {}
    given: dict[tuple[Path, int | None], dict[str, str]] = {}
    found: list[Found] = []
    without_id: list[Found] = []
    for at, (line, row) in enumerate(rows):
        where, (written, target, index) = f"{path.name}, line {line}", _slice_named(path.parent, row["image"])
        if not row["image"] or labelled and not row["label"]:
            source.problems.append(f"{where}: the {'label' if row['image'] else 'image'} is empty or marked as missing")
        elif target is None:
            advice = " (write paths relative to the manifest)" if PureWindowsPath(row["image"]).drive else ""
            source.problems.append(f"{where}: {row['image']}: no such file{advice}")
        elif (first := given.setdefault((file := target.resolve(), index), row)) is not row:
            if _differ(first, row, "image"):
                source.problems.append(f"{where}: {row['image']} is listed before with other values")
            source.left_out.append((row["image"], "listed twice"))
        else:
            if file not in listed:
                listed[file] = row, (scans := _scans(target, row | {"image": written}, source, where))
                found += scans
                without_id += [] if row.get("patient") else scans
            first, scans = listed[file]
            if _differ(first, row, "image", "label"):
                source.problems.append(f"{where}: {written} is listed before with another patient, site or split")
            if index is not None and len({entry.study or entry.image for entry, _ in scans}) > 1:
                source.problems.append(f"{where}: {written} holds several scans, so #{index} names no one slice")
            for entry, _ in scans:
                entry.whole = (file, None) in given
                if index is None:
                    entry.label, entry.others = row.get("label", ""), sheet.others_of(at)
                else:
                    entry.slices[index] = Listed(row.get("label", ""), sheet.others_of(at))
    name_dicom_patients(without_id)
    source.entries = [entry for entry, _ in found]
    if needs_labels and "patient" not in {*sheet.used, *columns} and any(e.named_by != BY_TAG for e in source.entries):
        refuse_unnamed_ids(sheet, path)
    return source


def refuse_unnamed_ids(sheet: Sheet, path: Path) -> None:
    """A column whose values repeat, each nearly always with one label, may be the patient. Ignoring it would leak."""
    labels = [spelling(row["label"]) for _, row in sheet.rows]
    for heading, cells in sheet.others.items():
        of_value = defaultdict(list)
        for cell, label in zip(cells, labels, strict=True):
            of_value[cell].append(label)
        repeated = [len(set(own)) == 1 for cell, own in of_value.items() if cell and own[1:]]
        named_so = re.search(r"(?i)(id|no|nr|number|name|code|key|#)\W*$", heading) and len(of_value) > 2
        counts_slices = re.search(r"(?i)slice|frame|instance", heading)
        if (
            repeated
            and not counts_slices
            and (named_so or len(repeated) > 2 * len(set(labels)) and sum(repeated) >= 0.9 * len(repeated))
        ):
            raise InputError(
                f"{path} has no patient column, but '{heading}' looks like one. If it is, pass -p columns "
                f"'patient={heading}'. If the sheet has none, pass -p columns patient=none."
            )


def _differ(first: dict[str, str], second: dict[str, str], *besides: str) -> bool:
    return any(spelling(first[name]) != spelling(second[name]) for name in first if name not in besides)


def _slice_named(folder: Path, written: str) -> tuple[str, Path | None, int | None]:
    """`scan.nii.gz#9` is a slice of that scan, unless a file has that very name."""
    if (target := _locate(folder, written)) is None and (named := re.fullmatch(r"(.+?) *#([0-9]{1,9})", written)):
        return named[1], _locate(folder, named[1]), int(named[2])
    return written, target, None


def _locate(folder: Path, written: str) -> Path | None:
    slashed = written.replace("\\", "/")
    spellings = (folder / unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    return next((path for path in (folder / slashed, *spellings) if path.exists()), None)


def _scans(target: Path, row: dict[str, str], source: Source, where: str) -> list[Found]:
    inside = Source(source.name)
    found = discover(walk(target) if target.is_dir() else [target], target.parent, inside)
    written = row["image"].replace("\\", "/").rstrip("/")

    def as_written(name: str) -> str:
        return written + name.removeprefix(target.name)

    source.problems += inside.problems
    source.left_out += [(as_written(name), reason) for name, reason in inside.left_out]
    if not found and not inside.problems:
        reasons = ", ".join(sorted({reason for _, reason in inside.left_out})) or "an empty folder"
        source.problems.append(f"{where}: {row['image']}: {reasons}")
    alone = len({entry.study or entry.image for entry, _ in found}) == 1
    for entry, series in found:
        entry.image = written if alone else as_written(entry.image)
        entry.file_names = tuple(map(as_written, entry.file_names))
        own = not series and (target.is_dir() or is_volume(written))
        entry.named_by = BY_SHEET if row.get("patient") else BY_FOLDER if target.is_dir() else BY_FILE
        entry.namesake = entry.patient = row.get("patient") or ((written if target.is_dir() else stem(written)) * own)
        entry.label, entry.site, entry.split = row.get("label", ""), row.get("site", ""), row.get("split", "")
    return found
