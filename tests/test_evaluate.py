"""Predictions from another program."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ctensemble import InputError, evaluate, load_run
from ctensemble.runs.tables import read_csv
from factories import command


@pytest.fixture
def table():
    random, patient = np.random.default_rng(0), np.arange(80) // 2
    scores = (0.3 * (patient < 12) + 0.7 * random.random(80)).round(3)
    rows = {"image": [f"{at}.png" for at in range(80)], "label": np.where(patient < 12, "tumour", "normal")}
    rows |= {
        "p_tumour": scores,
        "p_normal": 1 - scores,
        "patient": [f"MRN{one}" for one in patient],
        "fold": patient % 4,
    }
    return pd.DataFrame(rows).assign(sex=np.where(patient % 2, "F", "M"))


def evaluated(table, folder, name="theirs", csv=(), **options):
    table.to_csv(folder / f"{name}.csv", index=False, **dict(csv))
    return evaluate(folder / f"{name}.csv", out=folder / name, **options)


def test_the_command_writes_metrics_and_a_report_without_ids(table, tmp_path):
    pd.concat([table.assign(model="<b>one"), table.assign(model="two", p_tumour=0.1, p_normal=0.9)]).to_csv(
        tmp_path / "p.csv", index=False
    )
    printed = command("evaluate", tmp_path / "p.csv", "-p", "subgroups", "sex", "--out", tmp_path / "out")
    assert "On 40 patients, <b>one reaches AUC" in printed and "tumour as the positive" in printed
    auc = read_csv(tmp_path / "out/metrics.csv").query("metric == 'auc'").set_index(["model", "level"])["value"]
    assert auc["<b>one", "image"] == pytest.approx(roc_auc_score(table["label"] == "tumour", table["p_tumour"]))
    assert auc["two", "patient"] == 0.5
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "MRN1" not in report and "<b>one" not in report and "DeLong" in report and "by subgroup" in report


def test_a_file_as_people_save_it_gives_the_same_result(table, tmp_path):
    clean = evaluated(table, tmp_path).metrics.drop(columns="model")
    untidy = table.drop(columns="p_normal").rename(
        columns={"label": "Diagnosis", "p_tumour": "P_Tumour", "fold": "Fold"}
    )
    again = evaluated(untidy, tmp_path, "excel", {"sep": ";", "decimal": ",", "encoding": "utf-16"})
    pd.testing.assert_frame_equal(
        again.metrics.drop(columns="model").select_dtypes("number"), clean.select_dtypes("number")
    )


def test_folds_that_split_a_patient_are_named(table, tmp_path):
    assert "The folds leak: 40 of 40" in evaluated(table.assign(fold=np.arange(80) % 2), tmp_path).leak


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(p_tumour=t["p_tumour"] * 100), "line 2: a probability is not a number from 0 to 1"),
        (lambda t: t.assign(p_normal=0.0), "do not add up to 1"),
        (lambda t: t.drop(columns=["p_tumour", "p_normal"]), "needs a column of probabilities"),
        (lambda t: t.assign(label=["flu", *t["label"][1:]]), "line 2: `label` is 'flu'"),
        (lambda t: t.assign(label="normal"), "at least two classes"),
        (lambda t: pd.concat([t, t[:1]]), "line 82: its image is listed before"),
        (lambda t: t.assign(patient=["", *t["patient"][1:]]), "`patient` is empty"),
        (lambda t: t.rename(columns={"patient": "study_code"}), "'study_code' looks like one"),
    ],
)
def test_bad_files_are_refused(table, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        evaluated(change(table), tmp_path)


def test_against_a_run_the_folds_are_checked_and_the_tests_paired(finished, tmp_path):
    run = load_run(finished)
    table = run.tested.select(model="tiny_a").table[["image", "label", "fold", "p_COVID", "p_non-COVID"]]
    result = evaluated(table.assign(fold="part " + (9 - table["fold"]).astype(str)), tmp_path, against=finished)
    assert result.score(model="et-net", level="image").tolist() == pytest.approx(run.score(level="image").tolist())
    itself = evaluate(finished / "predictions.csv", finished, tmp_path / "itself", model="et-net")
    assert itself.score().equals(itself.score(model="et-net (the run)"))
    gains = pd.read_csv(tmp_path / "theirs/tables/gains.csv")
    assert gains[["level", "model", "against"]].to_numpy().tolist() == [["patient", "theirs", "et-net"]]
    for changed, cause in (
        (table.assign(fold=np.arange(len(table)) % 3), "folds differ.*also leak"),
        (table.assign(image="x" + table["image"]), "did not test 48 of these images"),
        (table.assign(label=np.roll(table["label"], 2)), "another label in the run"),
    ):
        with pytest.raises(InputError, match=cause):
            evaluated(changed, tmp_path, "wrong", against=finished)


def test_a_runs_own_predictions_give_its_own_figures_for_images(finished, tmp_path):
    ours, again = load_run(finished), evaluate(finished / "predictions.csv", out=tmp_path, model="et-net")
    for metric in "auc", "sensitivity", "brier":
        assert again.score(metric, level="image").tolist() == pytest.approx(ours.score(metric, level="image").tolist())
