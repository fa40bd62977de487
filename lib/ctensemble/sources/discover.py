"""Finding the scans among a set of files, and the patients that DICOM tags name."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ctensemble.errors import InputError
from ctensemble.progress import bar
from ctensemble.readers import archives, dicom, volumes
from ctensemble.readers.read import is_hidden, kind_of, read_file, reading, why_not_read
from ctensemble.readers.series import Series, find_series, untrusted_ids
from ctensemble.readers.stacks import read_series
from ctensemble.sources.source import BY_TAG, Entry, Source
from ctensemble.storage.files import digest

Found = tuple[Entry, Series]  # the series is empty unless the scan is DICOM


def discover(
    files: Sequence[Path],
    root: Path,
    source: Source,
    patient_folder: Callable[[Path], str] = lambda path: "",
    class_folder: Callable[[Path], object] = lambda path: "",
) -> list[Found]:
    """The scans among `files`, named relative to `root`. What is left out or unreadable is noted on `source`.

    Every axial series of a study is an entry; which one is used is settled when they are decoded.
    """

    def name(path: Path) -> str:
        return path.relative_to(root).as_posix()

    plain, headers, others = _sort(files, root, source)
    voxels = {companion for parts in plain.values() for companion in parts[1:]}
    source.left_out += [(name(path), why_not_read(path)) for path in others if path not in voxels]
    untrusted = untrusted_ids(header for header in headers if not header.unusable)

    def owner(header: dicom.Header) -> tuple:
        return header.patient, class_folder(header.path), patient_folder(header.path) * (header.patient in untrusted)

    studies, left_out = find_series(headers, owner)
    source.left_out += [(name(path), reason) for path, reason in left_out.items()]
    dicom_folders = {header.path.parent for header in headers if not header.unusable} - {root}
    found: list[Found] = []
    for path, parts in plain.items():
        if path.parent in dicom_folders and patient_folder(path) and not path.name.lower().endswith((".dcm", ".ima")):
            source.left_out.append((name(path), "a preview beside a DICOM series"))
        else:
            found.append((Entry(name(path), partial(read_file, path), parts), []))
    sharing = Counter(folder for study in studies for folder in set(map(_folder, study)))
    for study in studies:
        for series in study:
            folder, paths = _folder(series), tuple(header.path for header in series)
            alone = len(series) > 1 and sharing[folder] == 1 and folder != root
            entry = Entry(name(folder if alone else paths[0]), partial(read_series, series), paths)
            entry.study, entry.file_names = str(study[0][0].path), tuple(map(name, paths))
            found.append((entry, series))
    return found


def _folder(series: Series) -> Path:
    return Path(os.path.commonpath({header.path.parent for header in series}))


def _sort(
    files: Sequence[Path], root: Path, source: Source
) -> tuple[dict[Path, tuple[Path, ...]], list[dicom.Header], list[Path]]:
    """Pictures and volumes with their files; DICOM headers; and the rest."""
    plain, headers, others, waiting = {}, [], [], list(files)[::-1]
    with bar("Listing", len(files), "files") as progress:
        while waiting:
            path = waiting.pop()
            try:
                with reading(path):
                    kind = None if any(map(is_hidden, path.relative_to(root).parts)) else kind_of(path)
                    if kind == "zip":
                        waiting += (inside := archives.members(path))[::-1]
                        progress.total += len(inside)
                    elif kind == "dicom":
                        headers.append(dicom.read_header(path))
                    elif kind:
                        plain[path] = path, *volumes.companions(path)
                    else:
                        others.append(path)
            except InputError as error:
                source.problems.append(str(error))
            progress.update()
    return plain, headers, others


def name_dicom_patients(found: Sequence[Found]) -> None:
    """Use the id in the tags. Where it names nobody, keep the folder's name, or else number the people or studies."""
    scans = [(entry, series[0]) for entry, series in found if series]
    untrusted = untrusted_ids(header for _, header in scans)
    folders = {entry.patient for entry, _ in scans}
    if len({header.patient for _, header in scans}) == 1 and len(folders) > 1:
        untrusted.add(scans[0][1].patient)  # one id, and perhaps one study, over several patients' folders
    people_differ = len({header.person for _, header in scans}) > 1
    numbers: dict[object, int] = {}
    for entry, header in scans:
        if header.patient not in untrusted:
            entry.patient, entry.named_by = header.patient, BY_TAG
            entry.person = digest(header.patient, header.person) if header.person else ""
        elif not entry.patient:
            who = people_differ and header.person or header.study or header.path.parent
            entry.patient = f"unnamed-{numbers.setdefault(who, len(numbers) + 1):04}"
            entry.named_by = "studies, since the DICOM ids name nobody"
        entry.namesake = entry.patient
