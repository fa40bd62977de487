"""What a run writes for a journal is true of that run."""

import re

import pandas as pd
import pytest

from ctensemble import MeanVote, add_ensemble, cross_predict, load_cohort, load_run, save_run, split
from ctensemble.report.manuscript import card
from ctensemble.report.manuscript.methods import methods
from ctensemble.report.manuscript.participants import flow_of
from ctensemble.report.manuscript.section import checklist
from factories import SMALL, tiny, unpacked, volume, write_series

TRIPOD = (
    "1 2 3a 3b 3c 4 5a 5b 6a 6b 6c 7 8a 8b 8c 9a 9b 9c 10 11 12a 12b 12c 12d 12e 12f 12g 13 14 15 16 17 18a 18b 18c "
    "18d 18e 18f 19 20a 20b 20c 21 22 23a 23b 24 25 26 27a 27b 27c"
)


def test_an_export_of_dicom_gives_its_flow_its_cohort_and_its_methods(tmp_path):
    for patient in range(15):
        tags = {"PatientID": f"MRN{patient:02}", "PatientName": f"N{patient}", "PatientSex": "FM"[patient % 2]}
        tags |= {"PatientAge": f"0{40 + patient}Y" if patient else "", "Manufacturer": "ACME", "SliceThickness": 5}
        write_series(tmp_path / "scans" / str(patient), volume(patient, 3) * (patient != 13), **tags)
    sheet = pd.DataFrame({"patient": [f"MRN{at:02}" for at in (*range(14), 77, 78)], "label": ["ill", "normal"] * 8})
    sheet.to_csv(tmp_path / "labels.csv", index=False)
    cohort = load_cohort(tmp_path / "scans", labels=tmp_path / "labels.csv", window=(-500, 1400))
    singles = cross_predict([tiny(), tiny("tiny_b", epochs=1)], cohort, split(cohort, 2))
    run = save_run(add_ensemble(singles, "vote", MeanVote()), tmp_path / "run", sensitivity=0.8)

    found, included, folds = flow_of(run, cohort)
    assert found.lines == ["Found: 17 patients"]
    assert included.lines == ["Included: 13 patients, 39 slices", "• ill: 7", "• normal: 6"]
    assert included.left_out[:2] == ["Patients left out: 4", "• 2: an id in the sheet of labels that matches no scan"]
    assert included.left_out[4] == "Scans and files not used, theirs included: 2"
    assert folds.lines[-1] == "• test: 6 to 7"

    table = pd.read_csv(run.folder / "tables/cohort.csv", dtype=str).ffill().set_index(["characteristic", "value"])
    assert table.loc["Age, years", "median (quartiles)"].tolist() == ["46 (44 to 49)", "47 (44 to 50)", "46 (44 to 48)"]
    assert table.loc["Age, years", "not given as a number"].tolist() == ["1 (8%)", "1 (14%)", "0 (0%)"]
    assert table.loc["Sex", "F"].tolist() == ["7 (54%)", "7 (100%)", "0 (0%)"]
    assert table.loc["Scanner", "ACME"]["all"] == table.loc["Slice thickness, mm", "5"]["all"] == "13 (100%)"

    text = (run.folder / "manuscript/methods.txt").read_text(encoding="utf-8")
    facts = "39 CT slices of 13 patients", "level -500, width 1400", "2-fold", "a sensitivity of 0.8", "last epoch"
    assert [fact for fact in facts if fact not in text] == []
    assert "For tiny_b, training ran for 1 epoch with Adam" in text and "published protocol" not in text
    assert f"keras {run.info['versions']['keras']}" in text and methods(load_run(run.folder))[0] in text
    assert not any("MRN" in path.read_text(encoding="utf-8") for path in run.folder.glob("manuscript/*"))


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("version", ["1", "3"])
def test_each_method_is_described_and_every_citation_is_listed(version, name, tmp_path):
    run = load_run(unpacked(f"{version}/{name}", tmp_path))
    paragraph, references = methods(run)
    assert sorted(set(re.findall(r" (\[\d+\])", paragraph))) == sorted(line.split()[0] for line in references)
    assert ("Platt" in paragraph) == (version == "3") and ("painted" in paragraph) == run.detects
    assert ("SVC" in paragraph) == (name == "aiem-dc" and version == "3")
    assert ("segmentation network" in paragraph) == bool(run.preparation.segmenter)
    assert f"{run.score()['value']:.3f}" in card.model_card(run)["Performance"][0]


def test_the_checklist_covers_both_standards_and_points_only_to_what_is_there(finished):
    table = pd.read_csv(finished / "tables/checklist.csv", dtype=str).fillna("")
    listed = {name: set(", ".join(table[name]).split(", ")) - {""} for name in table}
    assert listed["CLAIM 2024"] == {str(item) for item in range(1, 45)} and listed["TRIPOD+AI"] == set(TRIPOD.split())
    assert len(listed["this run has"]) > 15 and all((finished / name).exists() for name in listed["this run has"])
    assert ((table["this run has"] != "") | (table["only you can give"] != "")).all()
    yours = table.set_index("topic").loc[["Eligibility", "Reference standard", "Ethics", "Funding and interests"]]
    assert (yours["this run has"] == "").all()
    with_groups = checklist(["tables/subgroups.csv"]).set_index("topic").loc["Fairness and subgroups"]
    assert "-p subgroups" in table["only you can give"].sum() and "-p" not in with_groups["only you can give"]


def test_a_name_is_no_markup_in_a_card():
    text = card.as_markdown("<b>", {"Data": ["[x](http://a) *y* _z_ tiny_a\n# w"]})
    assert text == "# \\<b\\>\n\n## Data\n\n- [x]\\(http://a) \\*y\\* \\_z\\_ tiny_a # w\n"
