"""Reading the scans to predict on, with labels if they have the run's."""

from collections.abc import Sequence
from pathlib import Path

from ctensemble.data.cohort import Cohort
from ctensemble.data.load import Columns, Place, assemble, check_columns_used, open_source
from ctensemble.errors import InputError
from ctensemble.readers.names import split_named
from ctensemble.readers.read import is_hidden, kind_of, reading, walk
from ctensemble.runs.run import Run
from ctensemble.sources import folders, sheets
from ctensemble.sources.classes import class_named
from ctensemble.sources.manifest import read_manifest
from ctensemble.sources.public import read_public
from ctensemble.sources.source import Source


def load_scans(run: Run, places: Sequence[Place], labels: Place | None, columns: Columns = None) -> Cohort:
    sources = [_open(run, place, labels, columns) for place in places]
    check_columns_used(sources, columns)
    classes, positive = run.predictions.classes, run.predictions.positive
    for source in sources:
        given = {one.label for entry in source.entries for one in (entry, *entry.slices.values())}  # type: ignore[attr-defined]
        names = {label: class_named(label, classes, positive) for label in given - {""}}
        if strange := sorted(label for label, name in names.items() if not name):
            if not source.known_as:
                raise InputError(
                    f"{source.name} has the labels {', '.join(strange)}, but this run's classes are "
                    f"{', '.join(classes)}. Rename or remove the labels."
                )
            names = {}  # a public set whose classes are not this run's is simply unlabelled
        for entry in source.entries:
            entry.label = names.get(entry.label, "")
            entry.slices = {at: one._replace(label=names.get(one.label, "")) for at, one in entry.slices.items()}
    return assemble(sources, run.preparation.reading, asked=True)


def _open(run: Run, place: Place, labels: Place | None, columns: Columns) -> Source:
    path = Path(place).expanduser()
    if labels is not None or not path.exists():
        return open_source(place, labels, columns)
    if path.is_file():
        return (
            read_manifest(path, sheets.named_columns(columns), needs_labels=False)
            if path.suffix.lower() in sheets.SUFFIXES
            else folders.unsorted(path)
        )
    if public := read_public(path):
        return public
    above = [folder for folder in _subfolders(path) if split_named(folder.name)] or [path]
    names = [folder.name for parent in above for folder in _subfolders(parent)]
    known = [class_named(name, run.predictions.classes, run.predictions.positive) for name in names]
    return folders.class_folders(path) if known and all(known) else folders.unsorted(path)


def _subfolders(path: Path) -> list[Path]:
    return [
        folder for folder in path.iterdir() if folder.is_dir() and not is_hidden(folder.name) and _has_scans(folder)
    ]


def _has_scans(folder: Path) -> bool:
    with reading(folder):
        return any(file.exists() and kind_of(file) for file in walk(folder))
