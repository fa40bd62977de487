"""What a source holds, before any pixel is decoded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ctensemble.readers.scan import Scan

BY_TAG, BY_SHEET, BY_FOLDER, BY_FILE = "DICOM tags", "the sheet", "folder names", "file names"


class Listed(NamedTuple):
    """A slice that a manifest has a row for."""

    label: str
    others: dict[str, str]


@dataclass
class Entry:
    """One scan of a source."""

    image: str
    read: Callable[[], Scan]
    files: tuple[Path, ...] = ()
    content: str = ""  # names a scan that has no files
    label: str = ""
    patient: str = ""
    site: str = ""
    split: str = ""
    namesake: str = ""  # scans of a source that share it may be one person's, so they stay in one fold
    person: str = ""  # the same, across sources
    named_by: str = "the source"  # where `patient` came from
    study: str = ""  # of the entries that share it, one is used
    file_names: tuple[str, ...] = ()  # a DICOM series' files, named like `image`
    others: dict[str, str] = field(default_factory=dict)  # its cells under the sheet's other headings
    slices: dict[int, Listed] = field(default_factory=dict)
    whole: bool = True  # False where only those slices are listed, and not the volume


@dataclass
class Source:
    name: str
    entries: list[Entry] = field(default_factory=list)
    known_as: str = ""  # `phantom`, `covid-ct` or `sars-cov-2`; empty for private data
    left_out: list[tuple[str, str]] = field(default_factory=list)  # what, and why
    absent: dict[str, str] = field(default_factory=dict)  # patients who lost a scan, or had none, and why
    problems: list[str] = field(default_factory=list)
    columns: str = ""  # what was made of its sheet
