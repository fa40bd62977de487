"""A DICOM series as one scan: its frames in order, in Hounsfield units, and where they lie."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from pydicom.pixels import pixel_array

from ctensemble.readers.dicom import Frame, Header, dataset
from ctensemble.readers.names import natural
from ctensemble.readers.scan import MAX_SLICES, Scan, check_size, save_volume
from ctensemble.readers.selection import spread
from ctensemble.readers.values import CORRECTIONS, PADDING, in_hounsfield, offset_of

REPEATED = "it passes the same positions twice under one series UID, so one acquisition was used"
UNEVEN = "its slices are unevenly spaced, as when some are missing"
RENAMED = "each of its slices has a series UID of its own, and they were stacked by position"


def read_series(headers: Sequence[Header]) -> Scan:
    frames = [frame for header in headers for frame in header.frames]
    check_size(len(frames), *headers[0].shape)
    frames.sort(key=lambda frame: (frame.acquisition, frame.number, natural(frame.path.name), frame.index))
    notes, heights = [RENAMED] * (len({header.series for header in headers}) > 1), np.arange(len(frames), dtype=float)
    if all(frame.position for frame in frames) and len({_height(frame) for frame in frames}) > 1:
        notes += [REPEATED] * (len(one_pass := _one_pass(frames)) < len(frames))
        frames = sorted(one_pass, key=_height)
        heights = np.array([_height(frame) for frame in frames])
        notes += [UNEVEN] * _is_uneven(heights)
    whole_file = lru_cache(maxsize=1)(dataset)

    @lru_cache(maxsize=4)
    def stored(frame: Frame) -> np.ndarray:
        return pixel_array(frame.path if frame.seekable else whole_file(frame.path), index=frame.index)

    # A CT slice is in Hounsfield units once rescaled; an 8-bit export has been windowed already.
    hounsfield = frames[0].deep or frames[0].rescale not in (None, (1, 0))

    @cache
    def offset(has_rescale: bool) -> int:
        """An export may have lost the tags of only some slices."""
        alike = [frame for frame in frames if (frame.rescale is not None) == has_rescale]
        sample = [_rescaled(stored(alike[at]), alike[at]) for at in spread(range(len(alike)), 3)]
        return offset_of(np.stack(sample), claimed=True) or 0

    def decode(index: int) -> np.ndarray:
        frame, plane = frames[index], stored(frames[index])
        if hounsfield:
            return _upright(in_hounsfield(_rescaled(plane, frame), offset(frame.rescale is not None)), frame)
        return _upright(frame.top - plane if frame.inverted else plane, frame)

    def save_mask(mask: np.ndarray, path: Path) -> None:
        planes = np.stack([_upright(plane, frame, undo=True) for plane, frame in zip(mask, frames, strict=True)])
        planes = _on_even_grid(planes, heights) if UNEVEN in notes else planes
        save_volume(planes.transpose(2, 1, 0), _affine(frames, len(planes)), path)

    for has_rescale in {frame.rescale is not None for frame in frames} if hounsfield else ():
        notes += [CORRECTIONS[offset(has_rescale)]] * bool(offset(has_rescale))
    files, step = tuple(dict.fromkeys(frame.path for frame in frames)), np.ptp(heights) / max(len(frames) - 1, 1)
    return Scan(len(frames), decode, "DICOM", hounsfield, files, dict(headers[0].tags), save_mask, notes, float(step))


def _height(frame: Frame) -> float:
    return round((frame.position or (0, 0, 0))[2], 2)


def _one_pass(frames: list[Frame]) -> list[Frame]:
    """The longest acquisition if each is a pass, and otherwise the first frame at each height."""
    passes, acquisitions = max(Counter(map(_height, frames)).values()), Counter(one.acquisition for one in frames)
    if len(acquisitions) <= passes:
        frames = [frame for frame in frames if frame.acquisition == acquisitions.most_common(1)[0][0]]
    return list({_height(frame): frame for frame in reversed(frames)}.values())


def _is_uneven(heights: np.ndarray) -> bool:
    """Whether an even grid would put some slice more than half a millimetre from where it is."""
    return bool(abs(heights - np.linspace(heights[0], heights[-1], len(heights))).max() > 0.5)


def _on_even_grid(planes: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """NIfTI has one spacing, so the finest is used. Where slices are missing, it is empty."""
    gaps = np.diff(heights)
    grid = np.linspace(heights[0], heights[-1], min(round(gaps.sum() / gaps.min()) + 1, MAX_SLICES))
    nearest = abs(grid[:, None] - heights).argmin(1)
    thickness = np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])
    return planes[nearest] * (abs(grid - heights[nearest]) <= 0.51 * thickness[nearest])[:, None, None]


def _rescaled(stored: np.ndarray, frame: Frame) -> np.ndarray:
    (slope, intercept), values = frame.rescale or (1, 0), stored.astype(np.float32)
    if frame.inverted and _air_is_high(values):
        values = frame.top - values
    values = values * np.float32(slope) + np.float32(intercept)
    if frame.padding:  # the tag's sign is often not the pixels'
        low, high = np.sort(np.array(frame.padding).astype(stored.dtype))[[0, -1]]
        values[(stored >= low) & (stored <= high) & (values > -1000)] = PADDING
    return values


def _air_is_high(values: np.ndarray) -> bool:
    """MONOCHROME1 only says how to display, yet some exports invert what they store. Air lies round the patient."""
    edge = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    return bool(np.median(edge) > values.mean())


def _upright(plane: np.ndarray, frame: Frame, undo: bool = False) -> np.ndarray:
    across, down = frame.orientation[:3], frame.orientation[3:]
    turned = abs(across[1]) > abs(across[0])
    if turned:
        across, down = down, across
    steps = slice(None, None, 1 if down[1] > 0 else -1), slice(None, None, 1 if across[0] > 0 else -1)
    if undo:
        return plane[steps].T if turned else plane[steps]
    return (plane.T if turned else plane)[steps]


def _affine(frames: Sequence[Frame], count: int) -> np.ndarray:
    """From (column, row, slice) to NIfTI's world, whose first two axes point against DICOM's."""
    first = frames[0]
    origin, end = (np.array(frame.position or (0.0, 0.0, 0.0)) for frame in (first, frames[-1]))
    affine = np.eye(4)
    affine[:3, 0] = np.multiply(first.orientation[:3], first.spacing[1])
    affine[:3, 1] = np.multiply(first.orientation[3:], first.spacing[0])
    affine[:3, 2] = (end - origin) / (count - 1) if (end != origin).any() else (0, 0, 1)
    affine[:3, 3] = origin
    return np.diag([-1, -1, 1, 1]) @ affine
