"""A sheet with one scan in each row."""

import unicodedata
from pathlib import Path, PureWindowsPath

from ctensemble.readers import nifti
from ctensemble.readers.names import stem
from ctensemble.readers.read import walk
from ctensemble.sources.discover import Found, discover, name_dicom_patients
from ctensemble.sources.sheets import read_sheet
from ctensemble.sources.source import Source


def read_manifest(path: Path, needs_labels: bool = True) -> Source:
    source = Source(path.stem)
    rows = read_sheet(path, ["image", "label"] if needs_labels else ["image"])
    labelled = needs_labels or any(row.get("label") for _, row in rows)
    listed: dict[Path, dict[str, str]] = {}
    found: list[Found] = []
    without_id: list[Found] = []
    for line, row in rows:
        where, target = f"{path.name}, line {line}", _locate(path.parent, row["image"])
        if not row["image"] or labelled and not row["label"]:
            source.problems.append(f"{where}: the {'label' if row['image'] else 'image'} is empty")
        elif target is None:
            advice = " (write paths relative to the manifest)" if PureWindowsPath(row["image"]).drive else ""
            source.problems.append(f"{where}: {row['image']}: no such file{advice}")
        elif (first := listed.setdefault(target.resolve(), row)) is not row:
            if any(first[name].casefold() != row[name].casefold() for name in row if name != "image"):
                source.problems.append(f"{where}: {row['image']} is listed before with other values")
            source.left_out.append((row["image"], "listed twice"))
        else:
            scans = _scans(target, row, source, where)
            found += scans
            without_id += [] if row.get("patient") else scans
    name_dicom_patients(without_id)
    source.entries = [entry for entry, _ in found]
    return source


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
    for entry, series in found:
        entry.image = written if len(found) == 1 else as_written(entry.image)
        own = not series and (target.is_dir() or written.lower().endswith(nifti.SUFFIXES))
        entry.namesake = entry.patient = row.get("patient") or ((written if target.is_dir() else stem(written)) * own)
        entry.label, entry.site, entry.split = row.get("label", ""), row.get("site", ""), row.get("split", "")
    return found
