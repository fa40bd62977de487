import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from ctensemble import InputError, load_cohort
from ctensemble.data.groups import with_groups
from ctensemble.sources.classes import positive_class
from ctensemble.sources.sheets import read_sheet
from factories import dicom, picture, save, volume, write_dicom, write_nifti, write_series

CLEAN = """image,label,patient
scans/é 0.png,COVID,007
scans/é 1.png,COVID,007
scans/é 2.png,normal,010
scans/é 3.png,normal,Ñ1
"""
FACTS = ["image", "label", "patient", "key"]


@pytest.fixture
def sheet(tmp_path):
    for index in range(4):
        save(tmp_path / "scans" / f"é {index}.png", picture(index))
    (tmp_path / "clean.csv").write_text(CLEAN, encoding="utf-8")
    return tmp_path / "clean.csv"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("scans/", "scans\\"),
        CLEAN.replace("image,label,patient", " Image ,LABEL,Patient ID"),
        CLEAN.replace("\n", "\n,,\n\n"),
        "My cohort, March\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("1.png,COVID", "1.png,covid "),
        CLEAN.replace("1.png,COVID,007", "1.png,ＣＯＶＩＤ.,007\u200b"),
        CLEAN + "scans/é 0.png,COVID,007\n",
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("1.png,COVID", "1.png,CO-VID"),
        CLEAN.replace("image,label,patient", "image_id,target,pid"),
        CLEAN.replace("patient", "Patient No."),
    ],
)
def test_manifests_as_people_save_them(sheet, saved):
    sheet.with_name("saved.csv").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    table = load_cohort(sheet.with_name("saved.csv")).table
    pd.testing.assert_frame_equal(table[FACTS], load_cohort(sheet).table[FACTS])
    assert table["patient"].tolist() == ["007", "007", "010", "Ñ1"]


@settings(max_examples=300)
@given(
    st.lists(st.text("abcdeéüñßøÅÉ", min_size=1), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_accents_survive_each_encoding_of_excel(tmp_path, labels, encoding):
    (tmp_path / "a.csv").write_text("image,label\n" + "".join(f"a.png,{label}\n" for label in labels), encoding)
    assert [row["label"] for _, row in read_sheet(tmp_path / "a.csv", ["image", "label"], {}).rows] == labels


def test_a_workbook_keeps_the_zeros_that_it_shows(sheet):
    book = openpyxl.Workbook()
    for row in [["Cohort"], [], *(line.split(",") for line in CLEAN.splitlines())]:
        book.active.append(row)
    book.active["C4"], book.active["C4"].number_format = 7, "000"
    book.save(sheet.with_suffix(".xlsx"))
    pd.testing.assert_frame_equal(load_cohort(sheet.with_suffix(".xlsx")).table[FACTS], load_cohort(sheet).table[FACTS])


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"\x81\x8d\x8f\x90\x9d" * 9, "not text in UTF-8"),
        (CLEAN.replace("2.png,normal", "2.png,N/A").encode(), "line 4: the label is empty or marked as missing"),
        (CLEAN.replace("010", "1.23457E+11").encode(), "line 4: the id 1.23457E.11 was cut"),
        (CLEAN.replace("label", "colour").encode(), "needs the columns image and label"),
        (CLEAN.replace("2.png,normal", "2.png,").encode(), "line 4: the label is empty"),
        ((CLEAN + "scans/é 0.png,normal,007").encode(), "listed before with other values"),
        (CLEAN.replace("normal", "COVID").encode(), "only one class"),
        (CLEAN.replace("010", "0,10").encode(), "line 4: more cells"),
        (b"", "needs the columns"),
    ],
)
def test_a_bad_manifest_names_its_cause(sheet, saved, cause):
    sheet.write_bytes(saved)
    with pytest.raises(InputError, match=cause):
        load_cohort(sheet)


def test_every_unreadable_file_is_in_one_error(sheet):
    (sheet.parent / "scans/é 0.png").unlink()
    (sheet.parent / "scans/é 1.png").write_bytes(b"")
    cut = sheet.parent / "scans/é 2.png"
    cut.write_bytes(cut.read_bytes()[:500])
    with pytest.raises(InputError, match=r"(?s)\(3\).*0\.png.*1\.png.*2\.png"):
        load_cohort(sheet)


def test_folders_as_people_have_them(tmp_path):
    names = [
        "train/COVID/Pâtient A/1.PNG",
        "Val/covid/B/1.png",
        "test/Normal/C/deep/1.png",
        "train/Normal/D/1.png",
        "train/COVID/E/1.png",
    ]
    for index, name in enumerate(names):
        save(tmp_path / name, picture(index))
    strays = [".DS_Store", "__MACOSX/train/COVID/._1.png", "train/COVID/Thumbs.db", "train/Normal/notes.txt"]
    for name in strays:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"stray")
    cohort = load_cohort(tmp_path)
    rows = cohort.table.set_index("image").loc[names]
    assert rows["patient"].tolist() == ["Pâtient A", "B", "C", "D", "E"]
    assert rows["split"].tolist() == ["train", "validation", "test", "train", "train"]
    assert (cohort.classes, cohort.positive) == (("COVID", "Normal"), "COVID")
    assert set(cohort.left_out["item"]) == set(strays)


def test_one_folder_name_in_two_classes_is_two_patients_in_one_group(tmp_path):
    for index, name in enumerate(["COVID/01/a.png", "normal/01/a.png", "normal/02/a.png"]):
        save(tmp_path / name, picture(index))
    table = with_groups(load_cohort(tmp_path)).table
    assert (table["patient"].nunique(), table["group"].nunique()) == (3, 2)


def test_one_axial_series_is_chosen_and_the_rest_listed(tmp_path):
    study, folder = uid.generate_uid(), tmp_path / "COVID" / "a"
    write_series(folder, volume(0), StudyInstanceUID=study)
    write_series(folder, volume(0)[:2], prefix="THICK", StudyInstanceUID=study)
    write_series(
        folder, volume(0, 6), prefix="COR", StudyInstanceUID=study, ImageOrientationPatient=[1, 0, 0, 0, 0, -1]
    )
    write_dicom(folder / "SCOUT", dicom(volume()[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]))
    write_dicom(folder / "DOSE", dicom(volume()[0], ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"]))
    write_dicom(folder / "DICOMDIR", dicom(volume()[0], SOPClassUID=uid.MediaStorageDirectoryStorage))
    write_dicom(folder / "MR", dicom(volume()[0], Modality="MR"))
    write_nifti(tmp_path / "normal" / "b.nii.gz", volume(0))
    cohort = load_cohort(tmp_path)
    by_label = dict(list(cohort.table.groupby("label")))
    assert by_label["COVID"]["image"].tolist() == [f"COVID/a#{index}" for index in range(4)]
    assert by_label["COVID"]["key"].tolist() == by_label["normal"]["key"].tolist()
    assert (set(cohort.table["patient"]), cohort.level) == ({"MRN1", "b"}, "patient")
    assert (len(cohort.left_out), cohort.left_out["reason"].nunique()) == (12, 6)


@pytest.mark.parametrize("same", ["", "ANON", "12345"])
@pytest.mark.parametrize("flat", [False, True])
def test_one_id_for_everyone_is_not_one_patient(tmp_path, same, flat):
    for index in range(4):
        folder = tmp_path / ["COVID", "normal"][index % 2] / ("" if flat else f"p{index}")
        write_series(folder, volume(index), prefix=f"S{index}-", PatientID=same)
    table = with_groups(load_cohort(tmp_path)).table
    assert (len(table), table["patient"].nunique(), table["group"].nunique()) == (16, 4, 4)


def test_labels_sheet_for_an_unsorted_export(tmp_path):
    for index, patient in enumerate(["007", "008", "009"]):
        write_series(tmp_path / "export" / f"ST{index}", volume(index), PatientID=patient)
    (tmp_path / "labels.csv").write_text("Patient ID;Diagnosis\n7;COVID\n008;healthy\n555;COVID\n")
    cohort = load_cohort(tmp_path / "export", labels=tmp_path / "labels.csv")
    assert dict(cohort.table[["patient", "label"]].to_numpy()) == {"007": "COVID", "008": "healthy"}
    assert set(cohort.left_out["item"]) == {"ST2", "555"}


def test_volumes_give_lung_slices_up_to_the_limit_under_the_window(tmp_path):
    abdomen = np.full((6, 128, 128), 40, np.int16)
    write_nifti(tmp_path / "COVID/a.nii", np.concatenate([abdomen, volume(0, 10), abdomen]))
    write_nifti(tmp_path / "normal/b.nii", volume(1))
    cohort = load_cohort(tmp_path, max_slices=5, window=(0, 400))
    assert cohort.table["image"].tolist()[:5] == [f"COVID/a.nii#{index}" for index in (7, 9, 11, 13, 15)]
    assert abs(cohort.picture(5) - (volume(1)[0].clip(-200, 200) + 200) * 255.0 / 400).max() <= 0.51


def test_several_sources_make_one_cohort(sheet):
    other = shutil.copy(sheet, sheet.with_name("other.csv"))
    table = load_cohort([sheet, other]).table
    assert table.loc[4, ["image", "patient", "site"]].tolist() == ["other/scans/é 0.png", "other/007", "source-2"]
    with pytest.raises(InputError, match="same classes"):
        load_cohort([sheet, "phantom"])


@pytest.mark.parametrize(
    ("disease", "control"),
    [
        ("COVID", "non-COVID"),
        ("CT_COVID", "CT_NonCOVID"),
        ("abnormal", "normal"),
        ("1", "0"),
        ("yes", "no"),
        ("tumour", "No Finding"),
    ]
    + [("not normal", "normal"), ("cancer", "noncancer"), ("zoster", "Healthy")],
)
def test_the_positive_class_is_the_one_not_named_like_a_control(disease, control):
    assert positive_class([disease, control]) == positive_class([control, disease]) == disease


def test_an_unclear_positive_class_is_asked_for():
    with pytest.raises(InputError, match="positive"):
        positive_class(["A", "B"])
    assert positive_class(["A", "B"], "b") == "B"


def test_the_public_sets_are_recognised(shared):
    covid, sars = (load_cohort(shared / "data" / name) for name in ("covid-ct", "sars-cov-2"))
    assert covid.table["split"].value_counts().to_dict() == {"train": 425, "test": 203, "validation": 118}
    assert (covid.table["patient"].nunique(), len(sars.table), sars.known_as) == (384, 2481, "sars-cov-2")
    assert covid.classes == sars.classes == ("COVID", "non-COVID")
