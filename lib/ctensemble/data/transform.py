"""One turn, shift, shear, dimming and flip of a picture."""

from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Transform:
    degrees: float = 0.0
    shift: tuple[float, float] = (0.0, 0.0)  # as shares of the side
    shear: float = 0.0  # in degrees
    brightness: float = 1.0
    flips: tuple[bool, bool] = (False, False)  # left to right, top to bottom
    extend: bool = False  # fill the corners from the edge, not with black

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        size, turn = len(picture), np.radians(self.degrees)
        matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        matrix = matrix @ [[1, np.tan(np.radians(self.shear))], [0, 1]] * np.where(self.flips, -1, 1)
        margin = size // 2 if self.extend else 0
        offset = margin + size / 2 + np.multiply(self.shift, size) - matrix @ [size / 2, size / 2]
        moved = Image.fromarray(np.pad(picture, margin, "edge")).transform(
            (size, size), Image.Transform.AFFINE, np.c_[matrix, offset].ravel().tolist(), Image.Resampling.BILINEAR
        )
        return (np.asarray(moved) * np.float32(self.brightness)).clip(0, 255).astype(np.uint8)
