"""From a slice as it was read to what a network sees."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from ctensemble.data.transform import Transform
from ctensemble.errors import unknown
from ctensemble.readers.pictures import resize

LUNG_MODES = ("none", "mask", "crop", "both", "body")
CROP_MARGIN = 0.04
BODY = 128  # px at which it is sought


@dataclass(frozen=True)
class Preprocessing:
    lungs: str = "none"  # `mask` blacks out all else; `crop` cuts to their bounding box; `both`; `body` cuts to that
    normalise: bool = False  # stretch each slice between its 1st and 99th percentile
    blur: float = 0.0  # a Gaussian's width in pixels, after resizing

    def __post_init__(self) -> None:
        if self.lungs not in LUNG_MODES:
            raise unknown("`lungs`", self.lungs, LUNG_MODES)

    def __call__(
        self, picture: np.ndarray, size: int, mask: np.ndarray | None, transform: Transform | None
    ) -> np.ndarray:
        if self.lungs == "body":
            picture = picture[self.box(body_of(picture))]
        if self.normalise:
            low, high = np.percentile(picture[::2, ::2], [1, 99])
            picture = ((np.arange(256) - low) * 255 / max(high - low, 1)).clip(0, 255).astype(np.uint8)[picture]
        if self.lungs not in ("none", "body") and mask is not None:
            inside = stretch_mask(mask, *picture.shape)
            if self.lungs != "crop":
                picture = picture * inside
            picture = picture[self.box(inside)]
        picture = resize(picture, size)
        if transform:
            picture = transform(picture)
        return ndimage.gaussian_filter(picture, self.blur) if self.blur else picture

    def box(self, inside: np.ndarray) -> tuple[slice, slice]:
        """The rows and columns that are kept of a slice with these lungs, or this body."""
        if self.lungs in ("crop", "both", "body") and inside.any():
            return _span(inside, 1), _span(inside, 0)
        return slice(0, inside.shape[0]), slice(0, inside.shape[1])


def stretch_mask(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    return resize(mask.astype(np.uint8) * np.uint8(255), height, width) > 127


def body_of(picture: np.ndarray) -> np.ndarray:
    """All that is thicker than a couch and brighter than air. The tip of a head counts as more, so as not to swell."""
    small = resize(picture, BODY)
    body = ndimage.binary_opening(small > int(small.min()) + 15, iterations=2)
    if body.any():
        body[tuple(slice(max(0, at - BODY // 4), at + BODY // 4) for at in map(int, ndimage.center_of_mass(body)))] = (
            True
        )
    return stretch_mask(body, *picture.shape)


def coverage(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """The share of each cell of a grid that the mask fills."""
    return np.asarray(Image.fromarray(mask.astype(np.float32)).resize((width, height), Image.Resampling.BOX))


def _span(inside: np.ndarray, across: int) -> slice:
    margin, where = round(CROP_MARGIN * inside.shape[1 - across]), np.flatnonzero(inside.any(across))
    return slice(max(0, where[0] - margin), min(where[-1] + 1 + margin, inside.shape[1 - across]))
