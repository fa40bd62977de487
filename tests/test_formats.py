"""What earlier releases wrote still works: their run folders, and their ET-NET notebook."""

import json

import numpy as np
import pytest

from ctensemble import load_cohort, load_run, predict
from ctensemble.report import tables
from ctensemble.runs.scoring import score_cohort
from ctensemble.widgets import CaseBrowser, FusionExplorer
from factories import ROOT, SMALL, TINY, command, unpacked, volume, write_nifti

STORED = ROOT / "tests" / "formats"


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_a_stored_run_opens_whole_and_gives_the_same_probabilities(version, name, tmp_path):
    run = load_run(unpacked(f"{version}/{name}", tmp_path / "run"))
    expected = json.loads((STORED / version / "expected.json").read_text())[name]
    found = predict(run, unpacked("pictures", tmp_path / "pictures"), out=tmp_path / "out").slices
    assert dict(zip(found["image"], found["p_COVID"], strict=True)) == pytest.approx(expected, abs=1e-3)
    assert version != "3" or not found["warning"].any()  # its traits are still those that it stored the means of

    cohort, tested = run.preparation(load_cohort("phantom")), run.tested.select(model=name)
    again = score_cohort(run, cohort)[tested.table["fold"] - 1, cohort.rows(tested.table["image"])]
    np.testing.assert_allclose(again, tested.probabilities, atol=1e-3)
    assert len(run.metrics) and len(run.folds) and len(run.splits) and len(tables.networks(run))
    assert "<img" in CaseBrowser(run).still() and "<img" in FusionExplorer(run).still()


@pytest.mark.parametrize("stored", ["3/three-classes", "4/three-classes", "4/export"])
def test_a_detector_of_three_classes_pools_its_patients_as_it_did(stored, tmp_path):
    scan = write_nifti(tmp_path / "scan.nii.gz", volume(3, 12))
    found = predict(unpacked(stored, tmp_path / "run"), scan, out=tmp_path / "out").patients
    version, name = stored.split("/")
    expected = json.loads((STORED / version / "expected.json").read_text())[name]
    assert found.filter(like="p_").iloc[0].to_dict() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("case", json.loads((STORED / "1/rules.json").read_text()), ids=lambda case: case["rule"])
def test_every_rule_that_format_1_could_name_gives_what_it_gave(case, tmp_path):
    path = unpacked(f"1/{case['run']}", tmp_path / "run") / "models/parts.json"
    rule = {"rule": case["rule"], "settings": case["settings"]}
    path.write_text(json.dumps([part | rule if "rule" in part else part for part in json.loads(path.read_text())]))
    found = predict(tmp_path / "run", unpacked("pictures", tmp_path / "pictures"), out=tmp_path / "out", report=False)
    assert found.slices["p_COVID"].tolist() == pytest.approx(case["expected"], abs=1e-3)


def test_the_released_notebook_runs_and_agrees_with_todays(finished, manifest, tmp_path):
    command("run", STORED / "1/01_et_net.ipynb", "--data", manifest, *TINY, "--out", tmp_path)
    assert "The answer" in (tmp_path / "report.html").read_text(encoding="utf-8")
    np.testing.assert_allclose(load_run(tmp_path).tested.probabilities, load_run(finished).tested.probabilities)
