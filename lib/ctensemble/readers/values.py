"""Checking Hounsfield units against what is known of every CT slice: air is -1000, and soft tissue is near 0."""

import numpy as np

from ctensemble.errors import InputError

AIR, TISSUE, BONE = (-1100, -600), (-150, 120), (200, 470)
CORRECTIONS = {  # what is taken off, and why
    32768: "its values were stored as HU + 32768, which was corrected",
    1024: "its values were stored as HU + 1024, or lacked their intercept, which was corrected",
    0: "",
    -1024: "its values had their intercept of -1024 applied twice, which was corrected",
}
PADDING = -1_000_000.0  # marks what a file declares to be outside the scan
DENSEST = 4000  # HU; a constant above this is padding
SAMPLE = 60_000  # pixels


def offset_of(planes: np.ndarray, claimed: bool) -> int | None:
    """What to take off to get HU, or None if these are not HU at all. `claimed` says that the file gives them as HU."""
    values = np.sort(planes.flat[:: planes.size // SAMPLE | 1].astype(np.float32))
    values = values[values != PADDING]
    if not len(values) or values[0] == values[-1]:
        return 0 if claimed else None
    if not claimed and np.gcd.reduce(np.unique(values).astype(np.int64)) > 1:  # an 8-bit picture, multiplied
        return None
    for offset in CORRECTIONS:
        if _fits(values, offset):
            return offset
    shifts = [shift for shift in range(int(values[0]) // 50 * 50, int(values[-1]), 50)[:2000] if _fits(values, shift)]
    if shifts and not (claimed and min(map(abs, shifts)) <= 250):  # contrast alone moves tissue that far
        raise InputError(
            f"its air and soft tissue lie about {np.median(shifts):+,.0f} from their Hounsfield values, which is no "
            "usual offset. Export it again in HU"
        )
    if claimed and max(_share(values, *TISSUE), _share(values, *AIR) - 0.89) < 0.01:
        raise InputError("its values are not Hounsfield units: nothing in it has the value of soft tissue")
    return 0 if claimed else None


def _share(ordered: np.ndarray, low: float, high: float) -> float:
    return float(np.diff(np.searchsorted(ordered, [low, high]))[0] / len(ordered))


def _fits(ordered: np.ndarray, offset: float) -> bool:
    """A peak of soft tissue, some air, and no more than a constant of padding beyond what matter can be."""

    def share(low: float, high: float) -> float:
        return _share(ordered, low + offset, high + offset)

    if share(*TISSUE) < max(0.03, 3 * share(*BONE)) or share(*AIR) < 0.02:
        return False
    for beyond in ordered[ordered < offset - 1300], ordered[ordered > offset + DENSEST]:
        if len(beyond) and (beyond != np.median(beyond)).sum() > 0.02 * len(ordered):
            return False
    # A picture that was windowed ends at soft tissue; a scan has some bone.
    return share(2000, DENSEST) < 0.03 and (offset == 0 or share(BONE[0], DENSEST) > 0.001)


def in_hounsfield(planes: np.ndarray, offset: int) -> np.ndarray:
    """With padding turned to air, where it is declared or where a corner is denser than any bone."""
    values, corner = planes.astype(np.float32) - offset if offset else planes, planes.flat[0]
    padding = (planes == PADDING) | (planes == corner) & (float(corner) - offset > DENSEST)
    return np.where(padding, np.float32(-1024), values) if padding.any() else values
