"""From a slice as it was read to what a network sees."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ctensemble.data.transform import Transform
from ctensemble.errors import unknown
from ctensemble.readers.pictures import resize

LUNG_MODES = ("none", "mask", "crop", "both")
CROP_MARGIN = 0.04


@dataclass(frozen=True)
class Preprocessing:
    lungs: str = "none"  # `mask` blacks out all else; `crop` cuts to their bounding box; `both`
    normalise: bool = False  # stretch each slice between its 1st and 99th percentile
    blur: float = 0.0  # a Gaussian's width in pixels, after resizing

    def __post_init__(self) -> None:
        if self.lungs not in LUNG_MODES:
            raise unknown("`lungs`", self.lungs, LUNG_MODES)

    def __call__(
        self, picture: np.ndarray, size: int, mask: np.ndarray | None, transform: Transform | None
    ) -> np.ndarray:
        if self.normalise:
            low, high = np.percentile(picture[::2, ::2], [1, 99])
            picture = ((np.arange(256) - low) * 255 / max(high - low, 1)).clip(0, 255).astype(np.uint8)[picture]
        if self.lungs != "none" and mask is not None:
            inside = stretch_mask(mask, *picture.shape)
            if self.lungs != "crop":
                picture = picture * inside
            if self.lungs != "mask" and inside.any():
                picture = picture[_span(inside, 1), _span(inside, 0)]
        picture = resize(picture, size)
        if transform:
            picture = transform(picture)
        return ndimage.gaussian_filter(picture, self.blur) if self.blur else picture


def stretch_mask(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    return resize(mask.astype(np.uint8) * np.uint8(255), height, width) > 127


def _span(inside: np.ndarray, across: int) -> slice:
    margin, where = round(CROP_MARGIN * inside.shape[1 - across]), np.flatnonzero(inside.any(across))
    return slice(max(0, where[0] - margin), where[-1] + 1 + margin)
