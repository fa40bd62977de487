"""PNG, JPEG, TIFF and BMP."""

import warnings
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from ctensemble.errors import InputError
from ctensemble.readers.archives import opened
from ctensemble.readers.scan import MAX_SIDE, Scan, check_size, from_array

FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*")

# Our own limit on a side is checked before decoding, and allows a little more than Pillow's warning does.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_picture(path: Path) -> Scan:
    with opened(path) as file:
        return _read(file, path)


def _read(file: IO[bytes], path: Path) -> Scan:
    try:
        image = Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        raise InputError(f"it is past the limit of {MAX_SIDE:,} px a side") from None
    except Image.UnidentifiedImageError:
        raise InputError("it is not a PNG, JPEG, TIFF, BMP, DICOM or NIfTI file") from None
    with image:
        pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        check_size(pages, image.height, image.width)
        frames = ImageSequence.Iterator(image) if pages > 1 else [image]
        return from_array(np.stack([_grey(frame) for frame in frames]), str(image.format), (path,))


def _grey(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's conversion to 8 bits would clip these to white
        return np.asarray(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image.convert("L"))


def resize(picture: np.ndarray, height: int, width: int | None = None) -> np.ndarray:
    """Stretch to the new shape, as the papers do, with antialiasing."""
    return np.asarray(Image.fromarray(picture).resize((width or height, height), Image.Resampling.BILINEAR))
