"""Lung masks for whole scans, in each scan's own grid."""

from pathlib import Path

import numpy as np
from PIL import Image

from ctensemble.data.cohort import Cohort
from ctensemble.data.preprocess import stretch_mask
from ctensemble.readers.names import stem
from ctensemble.segmentation.volumes import volume_masks


def write_masks(cohort: Cohort, folder: Path) -> set[Path]:
    """NIfTI for volumes, with every slice and not only the scored ones; PNG for pictures."""
    first = cohort.table.drop_duplicates("scan")
    readers = [cohort.readers[scan] for scan in first["scan"][first["volume"]]]
    volumes = volume_masks(cohort.segmenter, readers, cohort.reading.window)
    taken: set[Path] = set()
    for row in first.itertuples():
        path = _free_name(folder, row.scan, row.format, ".nii.gz" if row.volume else ".png", taken)
        if row.volume:
            cohort.readers[row.scan]().save_mask(next(volumes), path)
        else:
            Image.fromarray(stretch_mask(cohort.lungs[row.key], row.height, row.width).astype(np.uint8) * 255).save(
                path
            )
    return taken


def _free_name(folder: Path, scan: str, format: str, suffix: str, taken: set[Path]) -> Path:
    """The scan's own name, kept inside the folder whatever a manifest wrote."""
    parts = [part for part in scan.replace(":", "").split("/") if part not in ("", ".", "..")]
    if format != "DICOM" or parts[-1].lower().endswith(".dcm"):  # a series' folder may have dots in its name
        parts[-1] = stem(parts[-1])
    if format == "NIfTI" and scan.lower().endswith(".nii") and suffix != ".png":
        suffix = ".nii"
    names = (
        folder.joinpath(*parts[:-1], f"{parts[-1]}{f'-{copy}' * (copy > 1)}{suffix}")
        for copy in range(1, len(taken) + 2)
    )
    path = next(name for name in names if name not in taken)
    taken.add(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
