"""Generated inputs for the benchmarks."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from ctensemble.readers.pictures import resize
from ctensemble.readers.selection import to_bytes
from ctensemble.sources.phantom import Phantom


def write_series(folder: Path, slices: int = 150) -> Path:
    """One phantom patient as an uncompressed 512 px DICOM series."""
    folder.mkdir(parents=True)
    study, series = uid.generate_uid(), uid.generate_uid()
    for index, drawn in enumerate(Phantom(slices=slices, seed=1).patient(0)):
        data = Dataset()
        data.file_meta = FileMetaDataset()
        data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        data.set_pixel_data(
            (resize(drawn.hounsfield.astype("f"), 512) + 1024).clip(0).astype(np.uint16), "MONOCHROME2", 12
        )
        data.update(
            {"SOPClassUID": uid.CTImageStorage, "Modality": "CT", "PatientID": "phantom", "RescaleIntercept": -1024}
        )
        data.update({"StudyInstanceUID": study, "SeriesInstanceUID": series, "ImagePositionPatient": [0, 0, index]})
        data.save_as(folder / f"{index}.dcm", enforce_file_format=True)
    return folder


def write_cohort(folder: Path, patients: int, slices: int) -> Path:
    """Numbered PNG files in class folders, with no patient ids: the costliest kind to audit."""
    phantom = Phantom(patients, slices, seed=2)
    for patient in range(patients):
        (folder / phantom.label(patient)).mkdir(parents=True, exist_ok=True)
        for index, drawn in enumerate(phantom.patient(patient)):
            path = folder / phantom.label(patient) / f"{patient * slices + index}.png"
            Image.fromarray(to_bytes(drawn.hounsfield, True)).save(path, compress_level=1)
    return folder


def write_volumes(folder: Path, patients: int, slices: int, size: int) -> pd.DataFrame:
    """A NIfTI file for each phantom patient, and the rows of their manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    phantom = Phantom(patients, slices, seed=3)
    for patient in range(patients):
        planes = np.stack([resize(drawn.hounsfield.astype("f"), size) for drawn in phantom.patient(patient)])
        volume = nibabel.Nifti1Image(planes.clip(-1024).astype(np.int16).T, np.diag([-1.0, -1.0, 5.0, 1.0]))
        volume.to_filename(folder / f"{patient}.nii")
    rows = [(f"{patient}.nii", phantom.label(patient), f"p{patient}") for patient in range(patients)]
    return pd.DataFrame(rows, columns=["image", "label", "patient"])
