"""Which slices of a volume to use, and how they become 8-bit pictures."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import ndimage

from ctensemble.readers.pictures import resize

LUNG_WINDOW = (-600, 1500)  # level and width, in HU
MAX_SLICES = 32
WINDOWS = {"lungs": LUNG_WINDOW, "any": (40, 400)}  # by region: in the lung window, all soft tissue is one white
LUNG_SHARE, CHEST_SHARE = 0.01, 0.025  # of the frame: in any slice that is taken, and in the fullest
GAS = -960  # HU: the middle of a pocket of gas is below this. Lung holds vessels and tissue, and is above.
VAST = 0.07  # of the frame: only lung is this large, however empty it is
PROBES = 16


def lung_share(hounsfield: np.ndarray) -> float:
    """How much of the frame is lung: air with tissue on all four sides, but not the pure gas of bowel or sinuses.

    At 64 px the couch's thin shell no longer counts as tissue.
    """
    small = resize(np.clip(hounsfield, -1000, 200).astype(np.float32), 64)
    enclosed = small < -400
    for axis in 0, 1:
        enclosed &= np.maximum.accumulate(small > -200, axis)
        enclosed &= np.flip(np.maximum.accumulate(np.flip(small > -200, axis), axis), axis)
    pieces, _ = ndimage.label(enclosed)
    cores, area = np.where(ndimage.binary_erosion(enclosed), pieces, 0), 0.0  # the rim is mixed with tissue
    for piece in np.unique(cores[cores > 0]):
        share = (pieces == piece).mean()
        area += share * (share > VAST or np.median(small[cores == piece]) > GAS)
    return area


def lung_span(count: int, decode: Callable[[int], np.ndarray]) -> range:
    """The slices of the lungs, found with few decodes. Diseased slices between them stay."""
    share = cache(lambda index: lung_share(decode(index)))
    probes = spread(range(count), PROBES)
    if (fullest := max(map(share, probes))) < CHEST_SHARE:
        return range(0)
    # What little looks like lung counts only where it joins on to what plainly is.
    plain = [index for index in probes if share(index) >= max(fullest / 3, LUNG_SHARE)]
    below = max((index + 1 for index in probes if index < plain[0] and share(index) < LUNG_SHARE), default=0)
    above = min((index for index in probes if index > plain[-1] and share(index) < LUNG_SHARE), default=count)
    inside = [index for index in probes if below <= index < above]
    start = bisect_left(range(count), True, below, inside[0], key=lambda index: share(index) >= LUNG_SHARE)
    stop = bisect_left(range(count), True, inside[-1] + 1, above, key=lambda index: share(index) < LUNG_SHARE)
    return range(start, stop)


def spread(span: range, most: int) -> list[int]:
    """The middles of `most` equal parts, or the whole span if it is no longer than that."""
    return list(span) if len(span) <= most else [span[int((part + 0.5) * len(span) / most)] for part in range(most)]


def to_bytes(slices: np.ndarray, hounsfield: bool, window: tuple[float, float] = LUNG_WINDOW) -> np.ndarray:
    """HU through the window; 8-bit values as they are; anything deeper stretched over its own range."""
    low, high = window[0] - window[1] / 2, window[0] + window[1] / 2
    if not hounsfield:
        low, high = float(slices.min()), float(slices.max())
        if low >= 0 and high <= 255 and (high > 1 or slices.dtype == np.uint8):
            return slices if slices.dtype == np.uint8 else slices.round().astype(np.uint8)
        if slices.dtype.kind in "ui" and not (slices % np.int32(257)).any():  # an 8-bit picture saved in 16 bits
            low, high = 0, 65535
    pictures, factor = np.empty(slices.shape, np.uint8), 255 / ((high - low) or 1)
    for at in np.ndindex(slices.shape[:-2]):  # one slice fits in the processor's cache, and a volume does not
        pictures[at] = ((slices[at].astype(np.float32) - low) * factor).round().clip(0, 255)
    return pictures
