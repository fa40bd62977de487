import itertools
import struct
import zlib

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid

from ctensemble import InputError, read_scan
from ctensemble.readers.selection import lung_span, spread, to_bytes
from factories import dicom, picture, save, volume, write_dicom, write_nifti, write_series

HU = volume()
GREY = picture()[:, 10:]


def as_shown(path):
    scan = read_scan(path)
    return to_bytes(scan.slices, scan.hounsfield)[0]


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_series_is_in_hounsfield_units_from_feet_to_head(tmp_path, syntax):
    np.testing.assert_array_equal(read_scan(write_series(tmp_path, HU, syntax)).slices, HU)


def test_real_jpeg_lossless_series(shared):
    slices = read_scan(shared / "data/dicom/COVID/P002").slices
    assert slices.shape == (5, 512, 512)
    assert -1030 < np.median(slices[:, :20, 200:300]) < -950


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        ([-1, 0, 0, 0, -1, 0], HU[:, ::-1, ::-1]),
        ([-1, 0, 0, 0, 1, 0], HU[:, :, ::-1]),
        ([0, 1, 0, 1, 0, 0], HU.transpose(0, 2, 1)),
        ([0, -1, 0, 1, 0, 0], HU[:, ::-1].transpose(0, 2, 1)),
    ],
)
def test_orientation_is_undone_and_a_saved_mask_lies_on_the_scan(tmp_path, orientation, stored):
    scan = read_scan(write_series(tmp_path / "series", stored, ImageOrientationPatient=orientation))
    np.testing.assert_array_equal(scan.slices, HU)
    scan.save_mask(HU > 0, tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(read_scan(tmp_path / "mask.nii.gz").slices, HU > 0)


@pytest.mark.parametrize("stored", [HU, 4095 - 2048 - HU], ids=["display only", "inverted values"])
def test_monochrome1(tmp_path, stored):
    np.testing.assert_array_equal(
        read_scan(write_series(tmp_path, stored, PhotometricInterpretation="MONOCHROME1")).slices, HU
    )


def test_enhanced_multiframe(tmp_path):
    def group(sequence, **tags):
        inner, outer = Dataset(), Dataset()
        inner.update(tags)
        setattr(outer, sequence, [inner])
        return outer

    data = dicom(HU[::-1], SOPClassUID=uid.EnhancedCTImageStorage, RescaleIntercept=0)
    data.PerFrameFunctionalGroupsSequence = [
        group("PlanePositionSequence", ImagePositionPatient=[0, 0, -z]) for z in range(4)
    ]
    data.SharedFunctionalGroupsSequence = [
        group("PixelValueTransformationSequence", RescaleSlope=1, RescaleIntercept=-1024)
    ]
    np.testing.assert_array_equal(read_scan(write_dicom(tmp_path / "all.dcm", data)).slices, HU)


def test_dicom_without_preamble(tmp_path):
    data = dicom(HU[0], SpecificCharacterSet="ISO_IR 100")
    del data.file_meta
    data.save_as(tmp_path / "old", implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(read_scan(tmp_path / "old").slices, HU[:1])


@given(st.sampled_from(list(itertools.permutations(range(3)))), st.tuples(*[st.sampled_from([1, -1])] * 3))
def test_nifti_in_any_axis_order_equals_the_dicom(tmp_path, order, signs):
    image = nibabel.load(write_nifti(tmp_path / "plain.nii", HU)).as_reoriented(np.c_[order, signs])
    nibabel.save(image, tmp_path / "turned.nii.gz")
    scan = read_scan(tmp_path / "turned.nii.gz")
    np.testing.assert_array_equal(scan.slices, HU)
    scan.save_mask(HU > 0, tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(nibabel.load(tmp_path / "mask.nii.gz").get_fdata(), image.get_fdata() > 0)


@pytest.mark.parametrize(
    ("name", "mode", "format"),
    [("a.png", "L", None), ("a.PNG", "RGB", None), ("a.png", "P", None), ("a.png", "RGBA", None), ("a.png", "LA", None)]
    + [("a.tif", "L", None), ("a.bmp", "RGB", None), ("a.jpg", "L", "PNG"), ("a.dcm", "L", "PNG")],
)
def test_picture_modes_and_wrong_extensions(tmp_path, name, mode, format):
    np.testing.assert_array_equal(
        as_shown(save(tmp_path / name, Image.fromarray(GREY).convert(mode), format=format)), GREY
    )


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_sixteen_bits_are_not_clipped(tmp_path, name):
    np.testing.assert_array_equal(as_shown(save(tmp_path / name, GREY.astype(np.uint16) * 257)), GREY)
    twelve = as_shown(save(tmp_path / name, GREY.astype(np.uint16) * 16))
    assert np.corrcoef(twelve.ravel(), GREY.ravel())[0, 1] > 0.999


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    shown = as_shown(save(tmp_path / "a.jpg", np.rot90(GREY), exif=exif, quality=100))
    assert abs(shown.astype(int) - GREY).max() <= 3


def test_limits_are_checked_on_the_header(tmp_path):
    png = bytearray(save(tmp_path / "huge.png", GREY).read_bytes())
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    header = nibabel.load(write_nifti(tmp_path / "small.nii", HU)).header
    header.set_data_shape((9000, 9000, 9000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    write_dicom(tmp_path / "huge.dcm", dicom(HU[0], NumberOfFrames=1_000_000))
    for name in "huge.png", "huge.nii", "huge.dcm":
        with pytest.raises(InputError, match=f"{name}.*past the limit"):
            read_scan(tmp_path / name)


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_a_truncated_slice_is_named(tmp_path, syntax):
    file = write_series(tmp_path, HU, syntax) / "IM2"
    file.write_bytes(file.read_bytes()[:-9000])
    with pytest.raises(InputError, match="IM2"):
        read_scan(tmp_path)


@given(st.integers(0, 150), st.integers(30, 200), st.integers(0, 150))
def test_the_span_of_lung_is_found_exactly(before, lung, after):
    solid = np.pad(np.full((80, 100), 40), ((24, 24), (14, 14)), constant_values=-1000)
    count = before + lung + after
    assert lung_span(count, lambda index: HU[0] if before <= index < before + lung else solid) == range(
        before, before + lung
    )


@given(st.integers(1, 500), st.integers(1, 64))
def test_spread_takes_distinct_slices_evenly(count, most):
    chosen = spread(range(count), most)
    assert len(set(chosen)) == min(count, most)
    assert np.diff([-1, *chosen, count]).max() <= -(-count // most)
