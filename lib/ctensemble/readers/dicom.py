"""DICOM files: their frames, where each lies, and a series of them as one scan."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import pixel_array
from pydicom.pixels.utils import get_expected_length

from ctensemble.errors import InputError
from ctensemble.readers.names import natural
from ctensemble.readers.scan import Scan, check_size, save_volume
from ctensemble.storage.files import digest

SUFFIXES = (".dcm", ".dicom", ".ima")
AXIAL = 0.8  # the least upward part of a slice's normal: allows any gantry tilt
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
    rescale: tuple[float, float]
    inverted: bool
    top: int  # the least and the greatest storable value, added up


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
    data = _dataset(path, defer_size="64 KB")
    if reason := _why_unusable(data):
        return Header(path, reason)
    if "PixelData" not in data:
        raise InputError("it is cut short or damaged: it has no pixel data")
    count = int(data.get("NumberOfFrames") or 1)
    check_size(count, data.Rows, data.Columns)
    start = getattr(data.get_item("PixelData", keep_deferred=True), "value_tell", 0)
    syntax = data.file_meta.TransferSyntaxUID
    if not syntax.is_compressed and not syntax.is_deflated and start + get_expected_length(data) > path.stat().st_size:
        raise InputError("it is cut short")
    frames = tuple(_frame(path, data, index) for index in range(count))
    if abs(_normal(frames[0])[2]) < AXIAL:
        return Header(path, "not axial")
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
            ("kernel", str(_find(data, 0, "CTReconstructionSequence", "ConvolutionKernel") or "")),
            ("thickness", f"{float(thickness):g}" if thickness else ""),
        ),
    )


def _dataset(path: Path, **options: Any) -> pydicom.Dataset:
    data = pydicom.dcmread(path, force=True, **options)
    if "TransferSyntaxUID" not in data.file_meta:
        implicit, _ = data.original_encoding
        syntax = pydicom.uid.ImplicitVRLittleEndian if implicit else pydicom.uid.ExplicitVRLittleEndian
        data.file_meta.TransferSyntaxUID = syntax
    return data


def _why_unusable(data: pydicom.Dataset) -> str:
    kind = str(getattr(data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID"), "name", ""))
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
        ((slope or (1.0,))[0], (intercept or (0.0,))[0]),
        data.get("PhotometricInterpretation") == "MONOCHROME1",
        -1 if data.get("PixelRepresentation") else 2 ** int(data.BitsStored) - 1,
    )


def _normal(frame: Frame) -> np.ndarray:
    return np.cross(frame.orientation[:3], frame.orientation[3:])


def read_series(headers: Sequence[Header]) -> Scan:
    frames = [frame for header in headers for frame in header.frames]
    check_size(len(frames), *headers[0].shape)
    frames.sort(key=lambda frame: (frame.number, natural(frame.path.name), frame.index))
    if all(frame.position for frame in frames):
        frames.sort(key=lambda frame: (frame.position or ())[2])
    first = _stored(frames[0])
    # A CT slice is in Hounsfield units once rescaled; an 8-bit export has been windowed already.
    hounsfield = first.dtype.itemsize > 1 or frames[0].rescale != (1, 0)

    def decode(index: int) -> np.ndarray:
        return _upright(_rescaled(_stored(frames[index]) if index else first, frames[index], hounsfield), frames[index])

    def save_mask(mask: np.ndarray, path: Path) -> None:
        stored = np.stack([_upright(plane, frame, undo=True) for plane, frame in zip(mask, frames, strict=True)])
        save_volume(stored.transpose(2, 1, 0), _affine(frames), path)

    files = tuple(dict.fromkeys(frame.path for frame in frames))
    return Scan(len(frames), decode, "DICOM", hounsfield, files, dict(headers[0].tags), save_mask)


def _stored(frame: Frame) -> np.ndarray:
    # From a path pydicom reads only the one frame, but it needs a preamble and no deflation to do so.
    return pixel_array(frame.path if frame.index else _dataset(frame.path), index=frame.index)


def _rescaled(stored: np.ndarray, frame: Frame, hounsfield: bool) -> np.ndarray:
    if not hounsfield:
        return frame.top - stored if frame.inverted else stored
    slope, intercept = frame.rescale
    values = stored.astype(np.float32)
    if frame.inverted and _air_is_high(values):
        values = frame.top - values
    return values * np.float32(slope) + np.float32(intercept)


def _air_is_high(values: np.ndarray) -> bool:
    """MONOCHROME1 only says how to display, yet some exports invert what they store. Air lies round the patient."""
    edge = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    return bool(np.median(edge) > values.mean())


def _upright(plane: np.ndarray, frame: Frame, undo: bool = False) -> np.ndarray:
    across, down = frame.orientation[:3], frame.orientation[3:]
    turned = abs(across[1]) > abs(across[0])
    if turned:
        across, down = down, across
    steps = slice(None, None, 1 if down[1] > 0 else -1), slice(None, None, 1 if across[0] > 0 else -1)
    if undo:
        return plane[steps].T if turned else plane[steps]
    return (plane.T if turned else plane)[steps]


def _affine(frames: Sequence[Frame]) -> np.ndarray:
    """From (column, row, slice) to NIfTI's world, whose first two axes point against DICOM's."""
    first = frames[0]
    origin, end = (np.array(frame.position or (0.0, 0.0, 0.0)) for frame in (first, frames[-1]))
    affine = np.eye(4)
    affine[:3, 0] = np.multiply(first.orientation[:3], first.spacing[1])
    affine[:3, 1] = np.multiply(first.orientation[3:], first.spacing[0])
    affine[:3, 2] = (end - origin) / (len(frames) - 1) if (end != origin).any() else (0, 0, 1)
    affine[:3, 3] = origin
    return np.diag([-1, -1, 1, 1]) @ affine
