"""From a heap of DICOM files to one axial series for each study, and whose it is."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ctensemble.readers.dicom import Header

PLACEHOLDERS = {"", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none", "n/a", "removed"}
RULE = "most slices, then original before derived, then thinnest, then lowest series number"

Series = list[Header]


def untrusted_ids(headers: Iterable[Header]) -> set[str]:
    """Ids that name nobody: blank, a placeholder, or the one id that every study of the export carries."""
    visits = {(header.patient, header.study or header.path.parent) for header in headers}
    ids = {patient for patient, _ in visits}
    return ids if len(ids) == 1 and len(visits) > 1 else {name for name in ids if name.casefold() in PLACEHOLDERS}


def choose_series(
    headers: Iterable[Header], owner: Callable[[Header], object] = lambda header: header.patient
) -> tuple[list[Series], dict[Path, str]]:
    """The chosen series, in one piece for each folder that holds part of it, and why other files are left out."""
    left_out: dict[Path, str] = {}
    studies: dict[tuple, dict[tuple, Series]] = defaultdict(lambda: defaultdict(list))
    seen = set()
    for header in headers:
        identity = (header.path.parent, header.series, header.instance, header.frames and header.frames[0].position)
        if header.unusable:
            left_out[header.path] = header.unusable
        elif header.instance and header.frames[0].position and identity in seen:
            left_out[header.path] = "a second copy of a slice"
        else:
            seen.add(identity)
            studies[owner(header), header.study or header.path.parent][header.series, header.shape].append(header)
    chosen: list[Series] = []
    for study in studies.values():
        best, *others = sorted(study.values(), key=_rank)
        left_out |= {
            header.path: f"another series of its study was chosen ({RULE})" for one in others for header in one
        }
        folders = defaultdict(list)
        for header in best:
            folders[header.path.parent].append(header)
        chosen += folders.values()
    return chosen, left_out


def _rank(series: Sequence[Header]) -> tuple:
    first = series[0]
    thickness = float(dict(first.tags)["thickness"] or "inf")
    return -sum(len(header.frames) for header in series), not first.original, thickness, first.series_number
