"""An unsorted export, labelled by a sheet of patients."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ctensemble.errors import InputError
from ctensemble.readers.names import loose, stem, tidy
from ctensemble.readers.volumes import is_volume
from ctensemble.sources.classes import spelling
from ctensemble.sources.folders import unsorted
from ctensemble.sources.layouts import is_container
from ctensemble.sources.sheets import read_sheet
from ctensemble.sources.source import BY_SHEET, BY_TAG, Entry, Source

UNMATCHED = "an id in the sheet of labels that matches no scan"
UNLABELLED = "its patient has no diagnosis in the sheet of labels"
OWN_ID, FILE_NAME = -1, 1000  # levels above and below a scan's folders, whose level is their depth


def labelled_by_sheet(root: Path, path: Path, columns: Mapping[str, str]) -> Source:
    """A scan takes the row of its DICOM id or, failing that, of a folder or file name."""
    sheet = read_sheet(path, ["patient", "label"], columns)
    rows: dict[str, dict[str, str]] = {}
    others: dict[str, dict[str, str]] = {}
    for at, (line, row) in enumerate(sheet.rows):
        others.setdefault(row["patient"], sheet.others_of(at))
        if not row["patient"]:
            raise InputError(f"{path}, line {line}: the patient id is empty.")
        if spelling(rows.setdefault(row["patient"], row)["label"]) != spelling(row["label"]):
            raise InputError(f"{path}, line {line}: patient {row['patient']} has a second, different diagnosis.")
    similar = defaultdict(list)
    for patient in rows:
        similar[loose(patient)].append(patient)

    def matching(name: str) -> list[str]:
        return [name] if name in rows else similar.get(loose(name), [])

    source, kept, owners = unsorted(root), [], defaultdict(set)
    source.columns, numbered = sheet.summary, _level_of_numbers(source.entries, matching)
    for entry in source.entries:
        names = [name for level, name in _names(entry) if level in (OWN_ID, numbered) or not _is_number(name)]
        matches = next(filter(None, map(matching, names)), [])
        if len(matches) > 1:
            raise InputError(f"{entry.image} matches the ids {' and '.join(matches)} in {path}. Write them in full.")
        if not matches or not rows[matches[0]]["label"]:
            source.left_out.append((entry.image, UNLABELLED))
            source.absent[matches[0] if matches else entry.patient or entry.image] = UNLABELLED
            continue
        row = rows[matches[0]]
        if loose(entry.patient) == loose(matches[0]):
            owners[matches[0]].add(entry.patient)
        else:
            entry.namesake = entry.patient = matches[0]
        entry.label, entry.site, entry.split = row["label"], row.get("site", ""), row.get("split", "")
        entry.others = others[matches[0]]
        entry.named_by = BY_TAG if entry.named_by == BY_TAG else BY_SHEET
        kept.append((entry, matches[0]))
    for patient, ids in owners.items():
        if len(ids) > 1:
            raise InputError(f"The id {patient} in {path} matches the patients {' and '.join(sorted(ids))}.")
    if not kept and not source.problems:
        raise InputError(
            f"No id in {path} (such as {next(iter(rows))}) matches a patient in {root}. A number that may be a "
            "slice's or a series' is not taken for an id; a manifest can label single files."
        )
    used = {patient for _, patient in kept}
    unmatched = {patient: UNMATCHED for patient in rows if patient not in used and rows[patient]["label"]}
    source.left_out += unmatched.items()
    source.absent |= unmatched
    source.entries = [entry for entry, _ in kept]
    return source


def _is_number(name: str) -> bool:
    return loose(name).isdigit()


def _names(entry: Entry) -> list[tuple[int, str]]:
    """What a sheet might call the scan's patient, from the surest on, each with its level."""
    *folders, file = map(tidy, (entry.file_names or [entry.image])[0].split("/"))
    names = [(OWN_ID, entry.patient)] if entry.named_by == BY_TAG else []
    names += [(depth, name) for depth, folder in enumerate(folders) for name in {folder, folder.removesuffix(".zip")}]
    in_patient_folder = folders and not is_container(folders[-1]) and not is_volume(file)
    if not (_is_number(stem(file)) and (in_patient_folder or entry.named_by == BY_TAG)):
        names += [(FILE_NAME, file), (FILE_NAME, stem(file))]
    return [*names, (FILE_NAME, entry.patient)] if "/" in entry.patient else names


def _level_of_numbers(entries: Sequence[Entry], matching: Callable[[str], list[str]]) -> int | None:
    """The one level of the export at which a bare number is a patient's id: the highest that the sheet names.

    Below it, and wherever one number stands for several people, it counts slices or series.
    """
    levels: dict[int, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for entry in entries:
        for level, name in _names(entry):
            above = entry.image.split("/")[: level + 1]
            levels[level][name].add(entry.patient if entry.named_by == BY_TAG else "/".join(above))
    for level, people in sorted(levels.items()):
        if any(map(matching, people)):
            return level if all(len(own) == 1 for own in people.values()) else None
    return None
