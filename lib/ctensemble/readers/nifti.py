"""NIfTI volumes, in any axis order."""

from pathlib import Path

import nibabel
import numpy as np
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform

from ctensemble.errors import InputError
from ctensemble.readers.scan import Scan, check_size, from_array, save_volume

SUFFIXES = (".nii", ".nii.gz")
VIEW = axcodes2ornt("SPL")  # slices towards the head, rows towards the back, columns towards the left


def read_nifti(path: Path) -> Scan:
    image = nibabel.load(path)
    if not isinstance(image, nibabel.Nifti1Image):
        raise InputError("it is not a NIfTI volume")
    if any(length > 1 for length in image.shape[3:]):
        raise InputError(f"it has the shape {image.shape}; save each 3-D volume as a file of its own")
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise InputError("its header gives no orientation, so left, front and head are unknown; export it again")
    shape, stored = (*image.shape, 1)[:3], io_orientation(image.affine)
    to_view = ornt_transform(stored, VIEW)
    check_size(*(shape[axis] for axis in np.argsort(to_view[:, 0])))
    voxels = np.asanyarray(image.dataobj).reshape(shape)
    scan = from_array(apply_orientation(voxels, to_view), "NIfTI", (path,))
    scan.save_mask = lambda mask, target: save_volume(
        apply_orientation(mask, ornt_transform(VIEW, stored)), image.affine, target
    )
    return scan
