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
from ctensemble.sources.classes import is_control, spelling
from ctensemble.sources.manifest import read_manifest
from ctensemble.sources.public import read_public
from ctensemble.sources.source import Source


def load_scans(run: Run, places: Sequence[Place], labels: Place | None, columns: Columns = None) -> Cohort:
    sources = [_open(run, place, labels, columns) for place in places]
    check_columns_used(sources, columns)
    for source in sources:
        names = {label: _class_of(label, run) for label in {entry.label for entry in source.entries} - {""}}
        if strange := sorted(label for label, name in names.items() if not name):
            if not source.known_as:
                raise InputError(
                    f"{source.name} has the labels {', '.join(strange)}, but this run's classes are "
                    f"{', '.join(run.predictions.classes)}. Rename or remove the labels."
                )
            names = {}  # a public set whose classes are not this run's is simply unlabelled
        for entry in source.entries:
            entry.label = names.get(entry.label, "")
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
    return (
        folders.class_folders(path) if names and all(_class_of(name, run) for name in names) else folders.unsorted(path)
    )


def _subfolders(path: Path) -> list[Path]:
    return [
        folder for folder in path.iterdir() if folder.is_dir() and not is_hidden(folder.name) and _has_scans(folder)
    ]


def _has_scans(folder: Path) -> bool:
    with reading(folder):
        return any(file.exists() and kind_of(file) for file in walk(folder))


def _class_of(label: str, run: Run) -> str:
    """The run's class of that name. Of two classes, any control's name means the control."""
    classes, positive = run.predictions.classes, run.predictions.positive
    same = [name for name in classes if spelling(name) == spelling(label)]
    controls = [name for name in classes if positive and name != positive and is_control(name, classes)]
    return next(iter(same or (controls if is_control(label, classes) else [])), "")
