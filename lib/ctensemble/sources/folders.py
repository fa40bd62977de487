"""Folders of scans: sorted into classes, or with no labels at all."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from ctensemble.errors import InputError
from ctensemble.readers.archives import is_archive
from ctensemble.readers.names import stem, tidy
from ctensemble.readers.read import walk
from ctensemble.readers.volumes import is_volume
from ctensemble.sources.discover import Found, discover, name_dicom_patients
from ctensemble.sources.layouts import Place, check_levels, check_not_patients, place_of, shared_containers
from ctensemble.sources.source import BY_FILE, BY_FOLDER, Source


def class_folders(root: Path) -> Source:
    source, files = Source(stem(root.name) if is_archive(root) else root.resolve().name), walk(root)
    stray = [file for file in files if file.parent == root and is_archive(file)]
    source.left_out += [(file.name, "a zip outside any class folder. To use it, unzip it") for file in stray]

    @cache
    def place(folder: Path) -> Place:
        return place_of(folder.relative_to(root).parts)

    found = discover(
        [file for file in files if file not in stray],
        root,
        source,
        lambda path: "".join(place(path.parent).below[:1]),
        lambda path: place(path.parent)[:2],
    )
    places = [place(entry.files[0].parent) for entry, _ in found]
    if found and not any(one.label for one in places):
        raise InputError(f"{root} has no class folders. Sort the scans into one for each class, or pass --labels.")
    if found:
        check_levels(root, places)
    kept, containers = [], shared_containers(places)
    for (entry, series), (split, label, below) in zip(found, places, strict=True):
        entry.split, entry.label = split, label
        entry.patient, entry.named_by = next((name for name in below if name not in containers), ""), BY_FOLDER
        if not entry.patient and is_volume(entry.image):
            entry.patient, entry.named_by = tidy(stem(entry.files[0].name)), BY_FILE
        if entry.label:
            kept.append((entry, series))
        else:
            source.left_out.append((entry.image, "outside any class folder"))
    _separate_namesakes(kept)
    name_dicom_patients(kept)
    source.entries = [entry for entry, _ in kept]
    check_not_patients(root, source.entries)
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
    folder = path.is_dir() or is_archive(path)
    root = path if folder else path.parent
    source = Source(path.resolve().name if path.is_dir() else stem(path.name))
    found = discover(walk(path) if folder else [path], root, source, lambda file: _top(file, root))
    for entry, series in found:
        parent, own = entry.files[0].parent, tidy(stem(entry.image))
        if not series:
            nested = parent != root and not is_volume(entry.image)
            entry.namesake = entry.patient = tidy(parent.relative_to(root).as_posix()) if nested else own
            entry.named_by = BY_FOLDER if nested else BY_FILE
    name_dicom_patients(found)
    source.entries = [entry for entry, _ in found]
    return source


def _top(file: Path, root: Path) -> str:
    return file.relative_to(root).parts[0] if file.parent != root else ""
