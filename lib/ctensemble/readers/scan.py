"""One scan, whatever its file format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import nibabel
import numpy as np

from ctensemble.errors import InputError
from ctensemble.readers.values import CORRECTIONS, in_hounsfield, offset_of

MAX_SIDE = 10_000
MAX_SLICES = 10_000
MAX_VOXELS = 2_000_000_000
AIR = -500  # only Hounsfield units go this low


def save_volume(mask: np.ndarray, affine: np.ndarray, path: Path) -> None:
    nibabel.save(nibabel.Nifti1Image(mask.astype(np.uint8), affine), path)


def save_without_geometry(mask: np.ndarray, path: Path) -> None:
    save_volume(mask.transpose(2, 1, 0), np.diag([-1.0, -1, 1, 1]), path)


@dataclass(eq=False)
class Scan:
    """Slices run from feet to head, as radiologists view them: front at the top, the patient's left on the right."""

    count: int
    decode: Callable[[int], np.ndarray]
    format: str
    hounsfield: bool
    files: tuple[Path, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)  # manufacturer, kernel, thickness, age, sex
    save_mask: Callable[[np.ndarray, Path], None] = save_without_geometry  # (slice, row, column) to NIfTI
    notes: list[str] = field(default_factory=list)  # what was corrected, or is doubtful
    step: float = 1.0  # between slices, in mm, where that is known

    @cached_property
    def slices(self) -> np.ndarray:
        return np.stack([self.decode(index) for index in range(self.count)])


def check_size(count: int, height: int, width: int) -> None:
    """Called on a header's numbers, before any pixel is read."""
    if max(height, width) > MAX_SIDE or count > MAX_SLICES or count * height * width > MAX_VOXELS:
        raise InputError(
            f"{count:,} slices of {width:,} × {height:,} px are past the limit of {MAX_SLICES:,} slices, "
            f"{MAX_SIDE:,} px a side and {MAX_VOXELS:,} voxels"
        )
    if min(count, height, width) < 1:
        raise InputError("it holds no pixels")


def from_array(slices: np.ndarray, format: str, files: tuple[Path, ...] = ()) -> Scan:
    if not np.isfinite(slices).all():
        slices = np.where(np.isfinite(slices), slices, slices[np.isfinite(slices)].min(initial=0))  # resampling's fill
    low, high = float(slices.min()), float(slices.max())
    offset = offset_of(slices, claimed=low < AIR) if low < AIR or high > 255 else None
    slices, notes = slices if offset is None else in_hounsfield(slices, offset), [CORRECTIONS[offset]] if offset else []
    return Scan(len(slices), slices.__getitem__, format, offset is not None, files, notes=notes)
