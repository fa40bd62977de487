"""A user's lesion masks, matched to a cohort's scans by name."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctensemble.data.cohort import Cohort
from ctensemble.errors import InputError, listed
from ctensemble.library import typed_path
from ctensemble.progress import announce
from ctensemble.readers.names import stem, tidy
from ctensemble.readers.scan import Scan
from ctensemble.sources.folders import unsorted

ENDING = r"[ _.-]*(mask|seg|segmentation|label|lesion)s?$"  # what tools add to a scan's name


def marked(mask: Scan) -> np.ndarray:
    """JPEG leaves faint values round a white mask, while a label map has only small numbers."""
    return mask.slices > (127 if mask.slices.max() == 255 else 0)


def with_lesions(cohort: Cohort, folder: str | Path) -> Cohort:
    """A mask has its scan's name, under as many of the scan's folders as it takes to tell which."""
    if not (folder := typed_path(folder)).is_dir():
        raise InputError(f"`lesion_masks` must name a folder; {folder} is none.")
    source, rows_of, scans = unsorted(folder), cohort.table.groupby("scan").indices, defaultdict(list)
    for scan in rows_of:
        for start in range(len(parts := _parts(scan))):
            scans[parts[start:]].append(scan)
    masks: dict[str, np.ndarray] = {}
    problems, strangers = source.problems, []
    for entry in source.entries:
        *folders, name = _parts(entry.image)
        found = scans.get((*folders, name)) or scans.get((*folders, re.sub(ENDING, "", name)), [])
        try:
            if len(found) > 1:
                raise InputError(f"{entry.image}: it fits {found[0]} and {found[1]}. Put it in folders like its scan's")
            for scan in found:
                masks |= _of_slices(cohort, scan, rows_of[scan], entry.image, marked(entry.read()), masks)
        except InputError as error:
            problems.append(str(error))
        strangers += [entry.image] * (not found)
    if problems:
        raise InputError(listed(f"These masks in {folder} cannot be used:", problems))
    if not masks:
        raise InputError(
            listed(f"No mask in {folder} has the name of a scan, such as {next(iter(rows_of))}.", strangers)
        )
    announce(f"Lesion masks: {len(masks):,} of {len(cohort.table):,} slices have one.")
    if strangers:
        announce(listed("These masks are not used, since no scan of the cohort has their name:", strangers))
    return replace(cohort, lesions=masks)


def _parts(name: str) -> tuple[str, ...]:
    return tuple(stem(tidy(name)).casefold().split("/"))


def _of_slices(
    cohort: Cohort, scan: str, rows: np.ndarray, name: str, mask: np.ndarray, earlier: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    table = cohort.table.iloc[rows]
    first = table.iloc[0]
    shape = cohort.readers[scan]().count if first["volume"] else 1, int(first["height"]), int(first["width"])
    if mask.shape != shape:
        raise InputError(f"{name}: its shape is {mask.shape}, and that of {scan} is {shape}")
    if first["image"] in earlier:
        raise InputError(f"{name}: {scan} has another mask too")
    planes = (mask[int(image.rpartition("#")[2]) if first["volume"] else 0] for image in table["original"])
    return {image: np.packbits(plane) for image, plane in zip(table["image"], planes, strict=True)}
