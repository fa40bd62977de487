"""DICOM files: whether each is an axial CT slice, its frames, and where they lie."""

import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels.utils import get_expected_length

from ctensemble.errors import InputError
from ctensemble.readers.archives import archive_of, opened
from ctensemble.readers.scan import check_size
from ctensemble.storage.files import digest

SUFFIXES = (".dcm", ".dicom", ".ima")
AXIAL = 0.8  # the least upward part of a slice's normal: allows any gantry tilt
NOT_AXIAL = "not axial"
PROJECTIONS = r"\b(MIP|MINIP|MIN IP|MAXIMUM|MINIMUM|VRT|PJN)\b"
MAPS = r"\b(PERFUSION|IODINE|MAT_\w+|EFF_ATOMIC_NUM|ELECTRON_DENSITY)\b"
UPRIGHT = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)

# pydicom's warnings quote tag values, which may identify a patient.
warnings.filterwarnings("ignore", module="pydicom")


@dataclass(frozen=True)
class Frame:
    path: Path
    index: int
    number: int
    position: tuple[float, ...] | None
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    rescale: tuple[float, float] | None
    inverted: bool
    top: int  # the least and the greatest storable value, added up
    deep: bool  # more than 8 bits
    padding: tuple[int, ...]  # the stored value, or range, that marks what was not scanned
    acquisition: int
    seekable: bool  # pydicom can read this frame of a multi-frame file alone


@dataclass(frozen=True)
class Header:
    path: Path
    unusable: str = ""  # why this file is no axial CT slice
    patient: str = ""
    person: str = ""  # a hash of name and birth date, used only to tell patients apart; never written out
    study: str = ""
    series: str = ""
    instance: str = ""
    original: bool = True
    series_number: int = 0
    shape: tuple[int, int] = (0, 0)
    frames: tuple[Frame, ...] = ()
    tags: tuple[tuple[str, str], ...] = ()


def is_dicom(start: bytes) -> bool:
    """Old archives leave out the preamble, and open with an element of group 2 or 8."""
    return start[128:132] == b"DICM" or start[:4] in (b"\x02\0\0\0", b"\x08\0\0\0", b"\x08\0\x05\0", b"\x08\0\x08\0")


def read_header(path: Path) -> Header:
    with opened(path) as file:
        size = file.seek(0, os.SEEK_END)
    data = dataset(path, defer_size="64 KB")
    if reason := _why_unusable(data):
        return Header(path, reason)
    if "PixelData" not in data:
        raise InputError("it is cut short or damaged: it has no pixel data")
    count = int(data.get("NumberOfFrames") or 1)
    check_size(count, data.Rows, data.Columns)
    start = getattr(data.get_item("PixelData", keep_deferred=True), "value_tell", 0)
    syntax = data.file_meta.TransferSyntaxUID
    if not syntax.is_compressed and not syntax.is_deflated and start + get_expected_length(data) > size:
        raise InputError("it is cut short")
    frames = tuple(_frame(path, data, index) for index in range(count))
    if abs(_normal(frames[0])[2]) < AXIAL:
        return Header(path, NOT_AXIAL, series=str(data.get("SeriesInstanceUID", "")))
    person = [str(data.get(tag) or "") for tag in ("PatientName", "PatientBirthDate")]
    thickness = _find(data, 0, "PixelMeasuresSequence", "SliceThickness")
    return Header(
        path,
        patient=str(data.get("PatientID") or "").strip(),
        person=digest(person) if any(person) else "",
        study=str(data.get("StudyInstanceUID", "")),
        series=str(data.get("SeriesInstanceUID", "")),
        instance=str(data.get("SOPInstanceUID", "")),
        original="DERIVED" not in str(data.get("ImageType", "")),
        series_number=int(data.get("SeriesNumber") or 0),
        shape=(data.Rows, data.Columns),
        frames=frames,
        tags=(
            ("manufacturer", str(data.get("Manufacturer") or "")),
            ("kernel", " ".join(np.ravel(_find(data, 0, "CTReconstructionSequence", "ConvolutionKernel") or ""))),
            ("thickness", f"{float(thickness):g}" if thickness else ""),
            ("age", _years(str(data.get("PatientAge") or ""))),
            ("sex", str(data.get("PatientSex") or "")),
        ),
    )


def _years(age: str) -> str:
    """DICOM writes `045Y`, or months, weeks or days. Anonymisers write `000Y`."""
    found = re.fullmatch(r"0*([1-9]\d*)([YMWD]?)", age.strip().upper())
    return f"{int(found[1]) / {'M': 12, 'W': 52, 'D': 365}.get(found[2], 1):.3g}" if found else ""


def dataset(path: Path, **options: Any) -> pydicom.Dataset:
    data = pydicom.dcmread(opened(path) if archive_of(path) else path, force=True, **options)
    if "TransferSyntaxUID" not in data.file_meta:
        implicit, _ = data.original_encoding
        syntax = pydicom.uid.ImplicitVRLittleEndian if implicit else pydicom.uid.ExplicitVRLittleEndian
        data.file_meta.TransferSyntaxUID = syntax
    return data


def _why_unusable(data: pydicom.Dataset) -> str:
    uid = data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID")
    kind = str(getattr(uid, "name", ""))
    role, modality = str(data.get("ImageType", "")).upper(), data.get("Modality") or "CT"
    if "Directory" in kind:
        return "a DICOMDIR index"
    if modality == "SR" or " SR " in kind or "DOSE" in role or "SCREEN" in role:
        return "a dose report or other document"
    if modality != "CT":
        return f"not CT: its modality is {modality}"
    if "LOCALIZER" in role:
        return "a scout view"
    if "Secondary Capture" in kind and "ImageOrientationPatient" not in data or data.get("SamplesPerPixel", 1) > 1:
        return "a screen capture or dose report"
    if getattr(uid, "is_private", False) and not ("PixelData" in data and "ImageOrientationPatient" in data):
        return "a vendor's private object"
    if re.search(PROJECTIONS, role):
        return "a projection, not a slice"
    units = str(_find(data, 0, "PixelValueTransformationSequence", "RescaleType") or "HU").upper()
    if re.search(MAPS, role) or not units.startswith(("HU", "HOUNS", "US", "NORMAL")):
        return "a map whose values are not Hounsfield units"
    return "not an image" if kind.endswith("Storage") and "Image" not in kind else ""


def _find(data: pydicom.Dataset, index: int, sequence: str, keyword: str) -> Any:
    """Enhanced multi-frame files keep a tag with the frame or with all frames; classic files, at the top."""
    own = data.get("PerFrameFunctionalGroupsSequence") or []
    for group in (*own[index : index + 1], *(data.get("SharedFunctionalGroupsSequence") or [])):
        if group.get(sequence) and keyword in group[sequence][0]:
            return group[sequence][0].get(keyword)
    return data.get(keyword)


def _frame(path: Path, data: pydicom.Dataset, index: int) -> Frame:
    def numbers(sequence: str, keyword: str) -> tuple[float, ...]:
        value = _find(data, index, sequence, keyword)
        return () if value is None or value == "" else tuple(float(number) for number in np.ravel(value))

    slope, intercept = (
        numbers("PixelValueTransformationSequence", f"Rescale{part}") for part in ("Slope", "Intercept")
    )
    return Frame(
        path,
        index,
        int(data.get("InstanceNumber") or 0),
        numbers("PlanePositionSequence", "ImagePositionPatient") or None,
        numbers("PlaneOrientationSequence", "ImageOrientationPatient") or UPRIGHT,
        numbers("PixelMeasuresSequence", "PixelSpacing") or (1.0, 1.0),
        ((slope or (1.0,))[0], (intercept or (0.0,))[0]) if slope or intercept else None,
        data.get("PhotometricInterpretation") == "MONOCHROME1",
        -1 if data.get("PixelRepresentation") else 2 ** int(data.BitsStored) - 1,
        data.BitsAllocated > 8,
        tuple(value for tag in ("Value", "RangeLimit") if isinstance(value := data.get(f"PixelPadding{tag}"), int)),
        int(data.get("AcquisitionNumber") or 0),
        bool(index and data.preamble and not data.file_meta.TransferSyntaxUID.is_deflated and not archive_of(path)),
    )


def _normal(frame: Frame) -> np.ndarray:
    return np.cross(frame.orientation[:3], frame.orientation[3:])
