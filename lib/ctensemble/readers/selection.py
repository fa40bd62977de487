"""Which slices of a volume to use, and how they become 8-bit pictures."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from ctensemble.readers.pictures import resize

LUNG_WINDOW = (-600, 1500)  # level and width, in HU
MAX_SLICES = 32
LUNG_SHARE = 0.015  # of the frame
PROBES = 16


def shows_lung(hounsfield: np.ndarray) -> bool:
    """Whether enough air has tissue on all four sides. At 64 px the couch's thin shell no longer counts as tissue."""
    small = resize(np.clip(hounsfield, -1000, 200).astype(np.float32), 64)
    enclosed = small < -400
    for axis in 0, 1:
        enclosed &= np.maximum.accumulate(small > -200, axis)
        enclosed &= np.flip(np.maximum.accumulate(np.flip(small > -200, axis), axis), axis)
    return bool(enclosed.mean() >= LUNG_SHARE)


def lung_span(count: int, decode: Callable[[int], np.ndarray]) -> range:
    """From the first slice that shows lung to the last, found with few decodes. Diseased slices between them stay."""
    probes = spread(range(count), PROBES)
    hits = [index for index in probes if shows_lung(decode(index))]
    if not hits:
        return range(0)
    below = max((index + 1 for index in probes if index < hits[0]), default=0)
    above = min((index for index in probes if index > hits[-1]), default=count)
    start = bisect_left(range(count), True, below, hits[0], key=lambda index: shows_lung(decode(index)))
    stop = bisect_left(range(count), True, hits[-1] + 1, above, key=lambda index: not shows_lung(decode(index)))
    return range(start, stop)


def spread(span: range, most: int) -> list[int]:
    """The middles of `most` equal parts, or the whole span if it is no longer than that."""
    return list(span) if len(span) <= most else [span[int((part + 0.5) * len(span) / most)] for part in range(most)]


def to_bytes(slices: np.ndarray, hounsfield: bool, window: tuple[float, float] = LUNG_WINDOW) -> np.ndarray:
    """HU through the window; 8-bit values as they are; anything deeper stretched over its own range."""
    low, high = float(slices.min()), float(slices.max())
    if hounsfield:
        low, high = window[0] - window[1] / 2, window[0] + window[1] / 2
    elif low >= 0 and high <= 255 and (high > 1 or slices.dtype == np.uint8):
        return slices if slices.dtype == np.uint8 else slices.round().astype(np.uint8)
    elif slices.dtype.kind in "ui" and not (slices % np.int32(257)).any():  # an 8-bit picture saved in 16 bits
        low, high = 0, 65535
    scaled = (slices.astype(np.float32) - low) * (255 / ((high - low) or 1))
    return scaled.round().clip(0, 255).astype(np.uint8)
