"""NIfTI, NRRD and MetaImage volumes, in any axis order."""

import re
from pathlib import Path

import nibabel
import numpy as np
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform

from ctensemble.errors import InputError
from ctensemble.readers.scan import Scan, check_size, from_array, save_volume

ITK = {".nrrd": "NRRD", ".nhdr": "NRRD", ".mha": "MetaImage", ".mhd": "MetaImage"}
SUFFIXES = (".nii", ".nii.gz", ".hdr", ".hdr.gz", *ITK)
VIEW = axcodes2ornt("SPL")  # slices towards the head, rows towards the back, columns towards the left
DOUBTFUL = (
    "its affine is the identity, as when saved from an array, so its orientation is doubtful: look at the gallery"
)


def is_volume(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def companions(path: Path) -> list[Path]:
    """The file that holds the voxels, where `path` is only a header."""
    if ".hdr" in path.name.lower()[-7:]:
        return [Path(nibabel.Nifti1Pair.filespec_to_file_map(path)["image"].filename or path)]
    if path.suffix.lower() in (".mhd", ".nhdr"):
        named = re.findall(r"(?im)^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", path.read_text(errors="replace"))
        return [path.parent / name for name in named if name != "LOCAL"]
    return []


def read_volume(path: Path) -> Scan:
    format = ITK.get(path.suffix.lower(), "NIfTI")
    image = _through_itk(path) if format != "NIfTI" else nibabel.load(path)
    if not isinstance(image, nibabel.Nifti1Pair) or not (image.header["sform_code"] or image.header["qform_code"]):
        raise InputError("its header gives no orientation, so left, front and head are unknown; export it again")
    _check_dimensions(image.shape)
    shape, stored = (*image.shape, 1)[:3], io_orientation(image.affine)
    to_view = ornt_transform(stored, VIEW)
    check_size(*(shape[axis] for axis in np.argsort(to_view[:, 0])))
    voxels = np.asanyarray(image.dataobj).reshape(shape)
    scan = from_array(apply_orientation(voxels, to_view), format, (path,))
    scan.notes += [DOUBTFUL] * np.array_equal(image.affine, np.eye(4))
    scan.save_mask = lambda mask, target: save_volume(
        apply_orientation(mask, ornt_transform(VIEW, stored)), image.affine, target
    )
    return scan


def _check_dimensions(shape: tuple[int, ...]) -> None:
    if any(length > 1 for length in shape[3:]):
        raise InputError(f"it has the shape {shape}; save each 3-D volume as a file of its own")


def _through_itk(path: Path) -> nibabel.Nifti1Image:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size, count = (*reader.GetSize(), 1, 1), reader.GetDimension()
        _check_dimensions((*size[:3], size[3] * reader.GetNumberOfComponents()))
        check_size(size[2], size[1], size[0])
        voxels = SimpleITK.GetArrayFromImage(reader.Execute()).T
    except RuntimeError as error:
        raise InputError(
            f"it is damaged, or no {ITK[path.suffix.lower()]} file: {str(error).splitlines()[-1]}"
        ) from error
    affine, axes = np.eye(4), min(count, 3)
    affine[:axes, :axes] = (np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing())[:axes, :axes]
    affine[:axes, 3] = reader.GetOrigin()[:axes]
    # ITK's first two axes point against NIfTI's.
    return nibabel.Nifti1Image(voxels, np.diag([-1, -1, 1, 1]) @ affine, dtype=voxels.dtype)
