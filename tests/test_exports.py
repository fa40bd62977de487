"""Hospital exports as they come: values, series, slices, masks and formats."""

import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from ctensemble import InputError, load_cohort, read_scan
from ctensemble.readers.selection import lung_span, to_bytes
from ctensemble.readers.values import offset_of
from factories import dicom, picture, save, volume, write_dicom, write_nifti, write_series

HU = volume(0, 6)
ROWS, COLUMNS = np.indices(HU.shape[1:]) - 64
BODY = np.where(np.hypot(ROWS / 42, COLUMNS / 56) < 1, 40, -1000).astype(np.int16)
GASSY = np.where(np.hypot(ROWS, abs(COLUMNS) - 22) < 13, -1000, BODY).astype(np.int16)  # bowel, or sinuses
OUTSIDE = np.hypot(ROWS, COLUMNS) > 64


def cohort_with(root, **options):
    """Whatever has been put in `COVID`, beside one picture of a control."""
    save(root / "normal/other.png", picture(9))
    return load_cohort(root, **options)


def shown(cohort):
    return np.stack([cohort.picture(row) for row in np.flatnonzero(cohort.table["label"] == "COVID")])


def is_the_chest(cohort):
    return np.array_equal(shown(cohort), to_bytes(HU, True))


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("offset", [0, 1024, 32768, -1024])
def test_a_known_offset_is_taken_off_and_said(tmp_path, offset, padded, capfd):
    write_nifti(tmp_path / "COVID/a.nii", np.where(OUTSIDE & padded, -3000, HU.astype(np.int32) + offset))
    assert np.array_equal(shown(cohort_with(tmp_path))[:, ~OUTSIDE], to_bytes(HU, True)[:, ~OUTSIDE])
    assert ("was corrected" in capfd.readouterr().err) == bool(offset)


@given(st.integers(0, 60), st.sampled_from([0, 1024, 32768, -1024]), st.sampled_from([4, 16, 257]))
def test_the_offset_of_one_slice_is_found_and_a_windowed_picture_has_none(patient, offset, factor):
    assert offset_of(volume(patient, 1).astype(np.float32) + offset, claimed=offset <= 0) == offset
    assert offset_of(picture(patient).astype(np.uint16) * factor, claimed=False) is None


def test_real_volumes_with_offsets_and_their_lungs(shared):
    for path in (shared / "data/lung-masks/images").iterdir():
        scan, lungs = read_scan(path).slices, read_scan(path.parents[1] / "masks" / path.name).slices > 0
        assert [offset_of(scan + np.float32(offset), True) for offset in (0, 1024, -1024)] == [0, 1024, -1024]
        span, first = lung_span(len(scan), scan.__getitem__), np.flatnonzero(lungs.any((1, 2)))[0]
        assert lungs[span].any((1, 2)).all() and lungs[span].sum() > 0.96 * lungs.sum()
        assert not lung_span(first, scan.__getitem__)


@pytest.mark.parametrize("stored", [HU + 2048, HU + 500, HU * 4 - 3000])
def test_any_other_values_are_refused_by_name(tmp_path, stored):
    with pytest.raises(InputError, match=r"a\.nii: its .*Hounsfield"):
        read_scan(write_nifti(tmp_path / "a.nii", stored))


def test_intercepts_that_are_doubled_or_lost_and_padding_that_is_high(tmp_path):
    assert np.array_equal(read_scan(write_series(tmp_path / "twice", HU, RescaleIntercept=-2048)).slices, HU)
    for index, plane in enumerate(HU):
        data = dicom(plane, 5.0 * index, SeriesInstanceUID="1.2", StudyInstanceUID="1.1")
        if index == 2:
            del data.RescaleIntercept, data.RescaleSlope
        write_dicom(tmp_path / f"lost/{index}", data)
    assert np.array_equal(read_scan(tmp_path / "lost").slices, HU)
    data = dicom(np.where(OUTSIDE, 3071, HU[0]))
    data.add_new("PixelPaddingValue", "US", 4095)
    assert np.array_equal(read_scan(write_dicom(tmp_path / "padded", data)).slices[0], np.where(OUTSIDE, -1024, HU[0]))


def test_slices_come_from_the_lungs_and_not_from_gas(tmp_path):
    write_nifti(tmp_path / "COVID/a.nii", np.stack([*[GASSY] * 20, *HU, BODY]))
    write_nifti(tmp_path / "COVID/head.nii", np.stack([GASSY] * 8))
    cohort = cohort_with(tmp_path)
    assert is_the_chest(cohort)
    assert cohort.left_out["item"].tolist() == ["COVID/head.nii"]
    assert len(shown(cohort_with(tmp_path, region="any"))) == 27 + 8
    (tmp_path / "COVID/a.nii").unlink()
    with pytest.raises(InputError, match="(?s)class 'COVID' was left out.*no slice shows lung.*region any"):
        cohort_with(tmp_path)


@pytest.mark.parametrize(
    ("slices", "tags"),
    [
        ([*[GASSY] * 12, *HU[:2]], {}),
        (volume(1, 9), {"ImageType": ["DERIVED", "SECONDARY", "MIP"]}),
        (volume(1, 8), {"ImageType": ["DERIVED", "SECONDARY", "AXIAL"]}),
        (volume(1, 9), {"RescaleType": "MGML"}),
    ],
    ids=["abdomen", "projection", "derived", "iodine map"],
)
def test_the_chest_is_chosen_over_a_longer_series(tmp_path, slices, tags):
    write_series(tmp_path / "COVID/a/chest", HU, StudyInstanceUID="1.1")
    write_series(tmp_path / "COVID/a/another", slices, StudyInstanceUID="1.1", **tags)
    cohort = cohort_with(tmp_path)
    assert is_the_chest(cohort) and len(cohort.left_out) == len(slices)
    assert np.array_equal(read_scan(tmp_path / "COVID/a").slices, HU)


@pytest.mark.parametrize("mess", ["a folder each", "a UID each", "two passes", "numbered passes", "a private object"])
def test_one_series_is_one_volume(tmp_path, mess):
    def write(name, plane, index, **tags):
        tags = {"StudyInstanceUID": "1.1", "SeriesInstanceUID": "1.2", "InstanceNumber": index} | tags
        return write_dicom(tmp_path / "COVID/a" / name, dicom(plane, 5.0 * (index % 6), **tags))

    for index, plane in enumerate(HU):
        own = {"SeriesInstanceUID": uid.generate_uid()} if mess == "a UID each" else {}
        write(f"{index}/x" if mess == "a folder each" else str(index), plane, index, **own)
        if "passes" in mess:
            write(f"again{index}", volume(1, 6)[index], index + 6, AcquisitionNumber=2 * ("numbered" in mess))
    if mess == "a private object":
        data = dicom(HU[0], SOPClassUID="1.3.12.2.1107.5.9.1", StudyInstanceUID="1.1")
        del data.PixelData
        write_dicom(tmp_path / "COVID/a/raw", data)
    cohort = cohort_with(tmp_path)
    assert is_the_chest(cohort) and cohort.table["scan"].nunique() == 2
    assert len(cohort.notes) == ("passes" in mess or "UID" in mess)


def test_the_axial_key_picture_of_a_coronal_series_is_no_scan(tmp_path):
    series = {"StudyInstanceUID": "1.1", "SeriesInstanceUID": "1.2"}
    write_series(tmp_path, HU, ImageOrientationPatient=[1, 0, 0, 0, 0, -1], **series)
    write_dicom(tmp_path / "key", dicom(HU[0], **series))
    with pytest.raises(InputError, match="(?s)no axial CT series.*key picture"):
        read_scan(tmp_path)


def test_a_mask_of_a_series_with_a_gap_lies_where_its_slices_do(tmp_path):
    write_series(tmp_path / "a", HU)
    for name in "IM3", "IM4":
        (tmp_path / "a" / name).unlink()
    scan = read_scan(tmp_path / "a")
    scan.save_mask(np.ones(scan.slices.shape, bool), tmp_path / "mask.nii")
    mask = nibabel.load(tmp_path / "mask.nii")
    assert (mask.affine[2, 2], mask.get_fdata()[0, 0].tolist()) == (5, [1, 1, 0, 0, 1, 1])
    assert "unevenly spaced" in scan.notes[0]


def test_deflated_frames_and_a_kernel_of_two_values(tmp_path):
    data = dicom(HU, ConvolutionKernel=["B40", "3"])
    data.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    scan = read_scan(write_dicom(tmp_path / "all.dcm", data))
    assert np.array_equal(scan.slices, HU) and scan.tags["kernel"] == "B40 3"


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.hdr"])
def test_other_volume_formats_in_another_axis_order(tmp_path, name):
    image = SimpleITK.DICOMOrient(SimpleITK.ReadImage(write_nifti(tmp_path / "a.nii", HU)), "SRA")
    (tmp_path / "data/COVID").mkdir(parents=True)
    SimpleITK.WriteImage(image, tmp_path / "data/COVID" / name)
    cohort = cohort_with(tmp_path / "data")
    assert is_the_chest(cohort) and cohort.left_out.empty and cohort.table["patient"][0] == "a"


def test_a_zipped_study_is_read_in_place_and_an_array_gets_advice(tmp_path):
    shutil.make_archive(tmp_path / "data/COVID/a", "zip", write_series(tmp_path / "study/DICOM", HU).parent)
    np.save(tmp_path / "data/COVID/b.npy", HU)
    cohort = cohort_with(tmp_path / "data")
    assert is_the_chest(cohort)
    assert "Convert it to NIfTI" in cohort.left_out["reason"].item()
    assert np.array_equal(read_scan(tmp_path / "data/COVID/a.zip").slices, HU)
    (tmp_path / "data/COVID/a.zip").write_bytes(b"PK cut short")
    with pytest.raises(InputError, match="a.zip: File is not a zip"):
        cohort_with(tmp_path / "data")


def test_masks_are_neither_scans_nor_a_class(tmp_path):
    write_nifti(tmp_path / "COVID/a.nii", HU)
    write_nifti(tmp_path / "COVID/a_1.nii", (HU > 0).astype(np.uint8) * 2)
    save(tmp_path / "lesions/a.png", (HU[0] > 0).astype(np.uint8) * 255)
    save(tmp_path / "normal/masks/empty.png", np.zeros((64, 64), np.uint8))
    save(tmp_path / "normal/other_mask.jpg", (BODY > 0).astype(np.uint8) * 255, quality=90)
    cohort = cohort_with(tmp_path)
    assert is_the_chest(cohort) and cohort.classes == ("COVID", "normal") and len(cohort.table) == 7
    assert cohort.left_out["reason"].tolist() == ["a mask, not a scan"] * 4
