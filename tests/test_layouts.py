"""Whose scan is it, and what is its class: folders, sheets of labels and columns."""

import openpyxl
import pytest

from ctensemble import InputError, load_cohort, predict
from factories import command, picture, save, volume, write_nifti, write_series


def filled(root, *names):
    for index, name in enumerate(names):
        write_nifti(root / name, volume(index, 2)) if ".nii" in name else save(root / name, picture(index))
    return root


def labelled(root, sheet):
    (root.parent / "labels.csv").write_text(f"patient,label\n{sheet}")
    table = load_cohort(root, labels=root.parent / "labels.csv").table
    return dict(table[["scan", "label"]].to_numpy())


@pytest.mark.parametrize("above", ["", "batch/"])
def test_slice_numbers_never_pick_a_diagnosis(tmp_path, above):
    names = [f"{above}{folder}/{number}.png" for folder in ("001", "002", "003") for number in (1, 2)]
    found = labelled(filled(tmp_path / "export", *names), "1,COVID\n2,normal")
    assert found == dict(zip(names, ["COVID", "COVID", "normal", "normal"], strict=False))


@pytest.mark.parametrize("names", [("A/1.png", "B/2.png"), ("A/1/x.png", "A/2/x.png", "B/2/x.png")])
def test_nor_do_they_where_no_folder_matches(tmp_path, names):
    with pytest.raises(InputError, match="No id in"):
        labelled(filled(tmp_path / "export", *names), "1,COVID\n2,normal")


@pytest.mark.parametrize("folder", ["", "images/"])
def test_numbered_files_with_no_folder_of_their_own_do_match(tmp_path, folder):
    found = labelled(filled(tmp_path / "export", f"{folder}01.png", f"{folder}02.png"), "1,COVID\n2,normal")
    assert list(found.values()) == ["COVID", "normal"]


@pytest.mark.parametrize("ids", [("001", "002", "003"), ("X", "Y", "Z")])
def test_series_numbers_never_pick_a_diagnosis(tmp_path, ids):
    for index, patient in enumerate(ids):
        write_series(tmp_path / f"export/{index + 1:03}/2", volume(index, 2), PatientID=patient)
    assert labelled(tmp_path / "export", "1,COVID\n2,normal") == {"001/2": "COVID", "002/2": "normal"}


def test_a_sheet_of_file_names_is_pointed_to_manifests(tmp_path):
    (tmp_path / "train.csv").write_text("filename,label\na.png,1\n")
    with pytest.raises(InputError, match="it is a manifest"):
        load_cohort(filled(tmp_path / "export", "a.png"), labels=tmp_path / "train.csv")


@pytest.fixture
def rows(tmp_path):
    filled(tmp_path, *(f"{index}.png" for index in range(12)))
    return [[f"{index}.png", ("1", "0", "1.0", "0.0")[index // 2 % 4], f"k{index // 2}", "F"] for index in range(12)]


def test_a_column_that_may_be_the_patient_is_asked_about_and_can_be_named(tmp_path, rows, capfd):
    sheet = tmp_path / "cohort.csv"
    sheet.write_text("\n".join(map(",".join, [["image", "ill", "Akte", "sex"], *rows])))
    with pytest.raises(InputError, match="-p columns image=HEADING,label=HEADING"):
        load_cohort(sheet)
    with pytest.raises(InputError, match="'Akte' looks like one"):
        load_cohort(sheet, columns="label=ill")
    with pytest.raises(InputError, match="Did you mean 'Akte'"):
        load_cohort(sheet, columns="label=ill,patient=Akt")
    assert set(load_cohort(sheet, columns={"label": "ill", "patient": "none"}).table["patient"]) == {""}
    cohort = load_cohort(sheet, columns="label=ill,patient=Akte")
    assert (cohort.table["patient"].nunique(), cohort.classes, cohort.positive) == (6, ("0", "1"), "1")
    assert (
        "Patients: 6 from the sheet.\n  Columns used: image=image, label=ill, patient=Akte. Not used,"
        in capfd.readouterr().err
    )
    told = command("audit", sheet, "-p", "columns", "label=ill,patient=Akte", "--out", tmp_path / "audit")
    assert "names them: sex" in told
    with pytest.raises(InputError, match="there is neither"):
        load_cohort("phantom", columns="patient=Akte")


def test_merged_cells_missing_ids_and_letters_for_labels(tmp_path, rows):
    book = openpyxl.Workbook()
    for row in [["image", "label", "patient"], ["0.png", "Y", "a"], ["1.png", "Y"], ["2.png", "N", "NA"]]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "cohort.xlsx")
    cohort = load_cohort(tmp_path / "cohort.xlsx")
    assert (cohort.table["patient"].tolist(), cohort.positive) == (["a", "a", ""], "Y")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([f"{site}/{label}/1.png" for site in ("east", "west") for label in ("COVID", "normal")], "like sites, folds"),
        ([f"fold_{fold}/{label}/1.png" for fold in (1, 2) for label in ("adeno", "squamous")], "like sites, folds"),
        ([f"{name}/ct.nii" for name in ("Secret A", "Secret B", "Secret C")], "one for each patient.*--labels"),
        ([f"Secret{number}/1.png" for number in range(8)], "one for each patient"),
        (["train/adeno_T2/1.png", "train/normal/1.png", "test/adeno/1.png"], "adeno is tested but not in the training"),
    ],
)
def test_what_is_not_a_class_does_not_become_one(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load_cohort(filled(tmp_path, *names))
    assert "Secret" not in str(refusal.value)


def test_splits_by_other_names_and_folders_that_only_hold_volumes(tmp_path):
    names = ["train_set/COVID/kept/a.nii", "train_set/COVID/kept/b.nii", "train_set/normal/kept/c.nii"]
    table = load_cohort(filled(tmp_path, *names, "Test Data/normal/kept/d.nii")).table.drop_duplicates("scan")
    assert dict(table[["patient", "split"]].to_numpy()) == {"a": "train", "b": "train", "c": "train", "d": "test"}


def test_two_files_that_may_be_one_person_are_named_and_never_merged(tmp_path, capfd):
    cohort = load_cohort(filled(tmp_path, "COVID/p7_v1.nii.gz", "COVID/p7_v2.nii.gz", "normal/p8_v1.nii.gz"))
    assert cohort.table["patient"].nunique() == 3
    assert "(COVID/p7_v1.nii.gz, COVID/p7_v2.nii.gz): its name begins like another's" in capfd.readouterr().err


def test_our_own_output_and_cache_inside_the_data_are_not_scans(tmp_path, finished, monkeypatch):
    data = filled(tmp_path / "Secret Person", "COVID/a/1.png", "non-COVID/b/1.png")
    monkeypatch.setenv("CTENSEMBLE_CACHE", str(data / "cache"))
    first, second = (predict(finished, data, out=data / "outputs/predicted") for _ in range(2))
    assert first.slices.equals(second.slices) and set(second.slices["label"]) == {"COVID", "non-COVID"}
    cohort = load_cohort(data)
    assert (len(cohort.table), cohort.sites) == (2, ["source-1"])
    assert cohort.left_out["reason"].tolist() == ["one of our own output folders"]
    command("audit", data, "--out", tmp_path / "audit")
    assert "Secret" not in (tmp_path / "audit/report.html").read_text(encoding="utf-8")
