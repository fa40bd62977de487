"""Folders of scans: sorted into classes, labelled by a sheet, or with no labels at all."""

from collections import defaultdict
from pathlib import Path

from ctensemble.errors import InputError
from ctensemble.readers import nifti
from ctensemble.readers.names import SPLITS, loose, stem, tidy
from ctensemble.readers.read import walk
from ctensemble.sources.discover import Found, discover, name_dicom_patients
from ctensemble.sources.sheets import read_sheet
from ctensemble.sources.source import Source

NOT_PATIENTS = {"images", "image", "img", "imgs", "png", "jpg", "slices", "scans", "data", "dicom", "nifti", "ct"}


def _layout(folders: tuple[str, ...]) -> tuple[str, str, str]:
    """The split, class and patient that a file's folders name. The split may lie above or below the class."""
    names, split = [tidy(name) for name in folders], ""
    for depth, name in enumerate(names[:2]):
        if name.casefold() in SPLITS:
            split = SPLITS[names.pop(depth).casefold()]
            break
    below = [name for name in names[1:] if name.casefold() not in NOT_PATIENTS]
    return split, names[0] if names else "", below[0] if below else ""


def class_folders(root: Path) -> Source:
    source = Source(root.resolve().name)

    def layout(path: Path) -> tuple[str, str, str]:
        return _layout(path.relative_to(root).parts[:-1])

    found = discover(walk(root), root, source, lambda path: layout(path)[2] and "/".join(layout(path)[1:]))
    kept = []
    for entry, series in found:
        entry.split, entry.label, entry.patient = layout(entry.files[0])
        if not entry.patient and entry.image.lower().endswith(nifti.SUFFIXES):
            entry.patient = tidy(stem(entry.files[0].name))
        if entry.label:
            kept.append((entry, series))
        else:
            source.left_out.append((entry.image, "outside any class folder"))
    if found and not kept:
        raise InputError(f"{root} has no class folders. Sort the scans into one for each class, or pass --labels.")
    _separate_namesakes(kept)
    name_dicom_patients(kept)
    source.entries = [entry for entry, _ in kept]
    return source


def _separate_namesakes(found: list[Found]) -> None:
    """`COVID/01` and `normal/01` are two patients if numbering starts again in each class, and one if not.

    They are scored as two and kept in one fold, which leaks in neither case.
    """
    labels = defaultdict(set)
    for entry, _ in found:
        labels[entry.patient].add(entry.label.casefold())
    for entry, _ in found:
        entry.namesake = entry.patient
        if entry.patient and len(labels[entry.patient]) > 1:
            entry.patient = f"{entry.label}/{entry.patient}"


def unsorted(path: Path) -> Source:
    """A file or a folder with no labels. A picture's patient is its folder; a volume is its own patient."""
    root = path if path.is_dir() else path.parent
    source = Source(path.resolve().name if path.is_dir() else stem(path.name))
    found = discover(walk(path) if path.is_dir() else [path], root, source, lambda file: _top(file, root))
    for entry, series in found:
        parent, own = entry.files[0].parent, tidy(stem(entry.image))
        if not series:
            nested = parent != root and not entry.image.lower().endswith(nifti.SUFFIXES)
            entry.namesake = entry.patient = tidy(parent.relative_to(root).as_posix()) if nested else own
    name_dicom_patients(found)
    source.entries = [entry for entry, _ in found]
    return source


def _top(file: Path, root: Path) -> str:
    return file.relative_to(root).parts[0] if file.parent != root else ""


def labelled_by_sheet(root: Path, sheet: Path) -> Source:
    """An unsorted export. A scan takes the row of its patient id or, failing that, of a folder or file name."""
    rows: dict[str, dict[str, str]] = {}
    for line, row in read_sheet(sheet, ["patient", "label"]):
        if not row["patient"]:
            raise InputError(f"{sheet}, line {line}: the patient id is empty.")
        if rows.setdefault(row["patient"], row)["label"].casefold() != row["label"].casefold():
            raise InputError(f"{sheet}, line {line}: patient {row['patient']} has a second, different diagnosis.")
    similar = defaultdict(list)
    for patient in rows:
        similar[loose(patient)].append(patient)

    source, kept, owners = unsorted(root), [], defaultdict(set)
    for entry in source.entries:
        names = [entry.patient, *map(tidy, entry.image.split("/")[:-1]), tidy(Path(entry.image).name)]
        names.append(stem(names[-1]))
        exact = [name for name in names if name in rows]
        matches = exact[:1] or next((similar[loose(name)] for name in names if similar[loose(name)]), [])
        if len(matches) > 1:
            raise InputError(f"{entry.image} matches the ids {' and '.join(matches)} in {sheet}. Write them in full.")
        if not matches or not rows[matches[0]]["label"]:
            source.left_out.append((entry.image, "its patient has no diagnosis in the sheet of labels"))
            continue
        row = rows[matches[0]]
        if loose(entry.patient) == loose(matches[0]):
            owners[matches[0]].add(entry.patient)
        else:
            entry.namesake = entry.patient = matches[0]
        entry.label, entry.site, entry.split = row["label"], row.get("site", ""), row.get("split", "")
        kept.append((entry, matches[0]))
    for patient, ids in owners.items():
        if len(ids) > 1:
            raise InputError(f"The id {patient} in {sheet} matches the patients {' and '.join(sorted(ids))}.")
    if not kept:
        raise InputError(f"No id in {sheet} (such as {next(iter(rows))}) matches a patient in {root}.")
    used = {patient for _, patient in kept}
    source.left_out += [(patient, UNMATCHED) for patient in rows if patient not in used and rows[patient]["label"]]
    source.entries = [entry for entry, _ in kept]
    return source


UNMATCHED = "an id in the sheet of labels that matches no scan"
