"""Finding the scans among a set of files, and the patients that DICOM tags name."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ctensemble.errors import InputError
from ctensemble.progress import bar
from ctensemble.readers import dicom
from ctensemble.readers.read import is_hidden, kind_of, read_file, reading
from ctensemble.readers.series import Series, choose_series, untrusted_ids
from ctensemble.sources.source import Entry, Source
from ctensemble.storage.files import digest

Found = tuple[Entry, Series]  # the series is empty unless the scan is DICOM


def discover(
    files: Sequence[Path], root: Path, source: Source, patient_folder: Callable[[Path], str] = lambda path: ""
) -> list[Found]:
    """The scans among `files`, named relative to `root`. What is left out or unreadable is noted on `source`."""

    def name(path: Path) -> str:
        return path.relative_to(root).as_posix()

    plain, headers = [], []
    with bar("Listing", len(files), "files") as progress:
        for path in files:
            try:
                with reading(path):
                    kind = None if any(map(is_hidden, path.relative_to(root).parts)) else kind_of(path)
                    if kind == "dicom":
                        headers.append(dicom.read_header(path))
                    elif kind:
                        plain.append(path)
                    else:
                        source.left_out.append((name(path), "not a scan"))
            except InputError as error:
                source.problems.append(str(error))
            progress.update()

    untrusted = untrusted_ids(header for header in headers if not header.unusable)
    chosen, left_out = choose_series(
        headers, lambda header: (header.patient, patient_folder(header.path) if header.patient in untrusted else "")
    )
    source.left_out += [(name(path), reason) for path, reason in left_out.items()]
    dicom_folders = {header.path.parent for header in headers if not header.unusable} - {root}
    found: list[Found] = []
    for path in plain:
        if path.parent in dicom_folders and patient_folder(path) and not path.name.lower().endswith((".dcm", ".ima")):
            source.left_out.append((name(path), "a preview beside a DICOM series"))
        else:
            found.append((Entry(name(path), partial(read_file, path), (path,)), []))
    sharing = Counter(series[0].path.parent for series in chosen)
    for series in chosen:
        first = series[0].path
        alone = len(series) > 1 and sharing[first.parent] == 1 and first.parent != root
        paths = tuple(header.path for header in series)
        found.append((Entry(name(first.parent if alone else first), partial(dicom.read_series, series), paths), series))
    return found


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
            entry.patient = header.patient
            entry.person = digest(header.patient, header.person) if header.person else ""
        elif not entry.patient:
            who = people_differ and header.person or header.study or header.path.parent
            entry.patient = f"unnamed-{numbers.setdefault(who, len(numbers) + 1):04}"
        entry.namesake = entry.patient
