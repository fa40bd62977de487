"""A study of volumes with a rare, focal disease, slice labels and a sheet of further columns."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from ctensemble import InputError, load_cohort, load_run, predict
from ctensemble.audit.shortcuts import against_baselines
from ctensemble.clinical.questions import Questions, banded
from ctensemble.clinical.reader import against_reader
from ctensemble.report import findings
from ctensemble.report.verdict import cautions
from ctensemble.runs.tables import read_csv
from ctensemble.sources.phantom import Phantom
from ctensemble.stats.results import Results
from ctensemble.stats.summary import summarise
from factories import CLASSES, command, predictions_of, volume, write_nifti

PATIENTS, ILL, SLICES = 60, 12, 8


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, random, rows = tmp_path_factory.mktemp("focal"), np.random.default_rng(0), []
    for patient in range(PATIENTS):
        slices = np.stack([one.hounsfield for one in Phantom(slices=SLICES, lesions=False).patient(2 * patient)])
        lesion = range(2, 5) if patient < ILL else []
        slices[lesion] = volume(2 * patient, SLICES)[lesion]
        facts = {"patient": f"MRN{patient}", "Age": round(random.normal(60 + 6 * bool(lesion), 10))}
        facts |= {
            "sex": "FM"[patient % 2],
            "read": ["no", "yes"][(patient < ILL) != (patient % 7 == 0)],
            "name": f"Secret{patient}",
        }
        for visit in range(1 + (patient % 10 == 0)):
            write_nifti(folder / (name := f"MRN{patient}-{visit}.nii.gz"), slices.clip(-1024) + 9 * visit)
            rows += [{"image": f"{name}#{at}", "label": CLASSES[at not in lesion]} | facts for at in range(SLICES)]
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    options = "-p members tiny_a -p others none -p folds 3 -p subgroups sex,age -p covariates age,sex -p reader read"
    command(
        "run", "et-net", "--data", folder / "cohort.csv", "--preset", "demo", *options.split(), "--out", folder / "run"
    )
    return load_run(folder / "run")


def test_the_ill_are_found_and_the_answer_leads_with_patients(study):
    assert study.level == "patient"
    assert min(study.score(name)["value"] for name in ("sensitivity", "specificity")) > 0.6
    patients, scans = (
        read_csv(study.folder / f"{name}.csv").query("role == 'test' and model == 'et-net'")
        for name in ("patients", "scans")
    )
    assert (len(patients), len(scans), (patients["label"] == "COVID").sum()) == (PATIENTS, PATIENTS + 6, ILL)
    assert patients["p_COVID"].mean() == pytest.approx(ILL / PATIENTS, abs=0.06)
    report = (study.folder / "report.html").read_text(encoding="utf-8")
    assert (
        re.search(f"On {PATIENTS} patients that .* reaches AUC .*COVID as the positive", report)
        and "choose no epoch" in report
    )
    assert not any(b"Secret" in path.read_bytes() for path in study.folder.rglob("*") if path.is_file())


def test_subgroups_covariates_and_the_reader_are_scored_on_the_test_patients(study):
    subgroups, covariates, reader = (
        pd.read_csv(study.folder / f"tables/{name}.csv") for name in ("subgroups", "covariates", "reader")
    )
    assert subgroups.groupby("column")["n"].sum().to_dict() == {"age": PATIENTS, "sex": PATIENTS}
    women = study.headline.table[study.headline.table["patient"].str[3:].astype(int) % 2 == 0]
    expected = roc_auc_score(women["label"] == "COVID", women["p_COVID"])
    assert subgroups.set_index("subgroup")["auc"]["F"].startswith(f"{expected:.3f} (")
    alone, images, both = covariates["auc"].str[:5].astype(float)
    assert images == pytest.approx(study.score()["value"], abs=1e-3)
    assert both > alone
    assert reader["sensitivity"][0].startswith(f"{10 / 12:.3f}") and reader["specificity"][0].startswith(
        f"{41 / 48:.3f}"
    )


def test_predict_scores_each_scan_and_calls_at_the_saved_thresholds(study, tmp_path):
    result = predict(study, study.folder.parent / "cohort.csv", out=tmp_path, report=False)
    assert (len(result.patients), len(result.scans)) == (PATIENTS, PATIENTS + 6)
    for rows, level in (result.slices, "image"), (result.patients, "patient"), (result.scans, "patient"):
        assert ((rows["p_COVID"] >= study.info["thresholds"][level]) == (rows["predicted"] == "COVID")).all()


def manifest_of(folder, *rows):
    for name in "ab":
        write_nifti(folder / f"{name}.nii.gz", volume(ord(name), 6))
    (folder / "cohort.csv").write_text("\n".join(["image,label,patient,group", "b.nii.gz,normal,2,y", *rows]))
    return folder / "cohort.csv"


def test_slices_take_their_own_label_or_else_their_volumes(tmp_path):
    only = load_cohort(manifest_of(tmp_path, "a.nii.gz#4,COVID,1,x", "a.nii.gz#1,normal,1,x"))
    assert only.table[["image", "label"]][-2:].to_numpy().tolist() == [
        ["a.nii.gz#1", "normal"],
        ["a.nii.gz#4", "COVID"],
    ]
    assert only.facts["group"].tolist() == ["y"] * 6 + ["x"] * 2
    for rows in ["a.nii.gz#4,COVID,1,x", "a.nii.gz,normal,1,x"], ["a.nii.gz,normal,1,x", "a.nii.gz#4,COVID,1,x"]:
        table = load_cohort(manifest_of(tmp_path, *rows), max_slices=2).table
        assert dict(table[["image", "label"]][2:].to_numpy())["a.nii.gz#1"] == "normal"
        assert table["image"][table["label"] == "COVID"].tolist() == ["a.nii.gz#4"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["a.nii.gz#6,COVID,1,x"], "no slice #6"),
        (["a.nii.gz#1,COVID,1,x", "a.nii.gz#1,normal,1,x"], "listed before with other values"),
        (["a.nii.gz#1,COVID,1,x", "a.nii.gz#2,COVID,3,x"], "another patient"),
        (["c.nii.gz#1,COVID,1,x"], "c.nii.gz#1: no such file"),
    ],
)
def test_bad_slice_rows_are_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        load_cohort(manifest_of(tmp_path, *rows))


def test_columns_are_read_as_people_fill_them():
    facts = pd.DataFrame(
        {
            "Age ": ["1,5", "20", "NA", "35", "41", "58", "60", "77", "80"],
            "sex": ["m", "M", "M", "F", "", "F", "F", "M", "?"],
            "reader": ["COVID", "covid", "1", "Yes", "0.0", "normal", "non-COVID", "no", ""],
            "typo": [*"12345678", "9 y"],
        }
    ).rename(columns=str.strip)
    asked = Questions.of(facts, CLASSES, "COVID", "age, SEX", reader="reader")
    assert list(banded(asked.subgroups["age"]).cat.categories) == ["1.5 to 35", "41 to 58", "60 to 80", "not given"]
    assert banded(asked.subgroups["SEX"]).value_counts().to_dict() == {"F": 3, "M": 4, "not given": 2}
    assert asked.reader.fillna(-1).tolist() == [1, 1, 1, 1, 0, 0, 0, 0, -1]
    with pytest.raises(InputError, match="has numbers, and also '9 y'"):
        Questions.of(facts, CLASSES, "COVID", covariates="typo")
    with pytest.raises(InputError, match="has 'm'. A call is"):
        Questions.of(facts, CLASSES, "COVID", reader="sex")
    with pytest.raises(InputError, match="30 different values"):
        Questions.of(pd.DataFrame({"name": [f"N{at}" for at in range(30)]}), CLASSES, "COVID", "name")


def test_the_model_is_read_at_the_readers_specificity():
    random, labels = np.random.default_rng(0), np.arange(200) < 80
    scores, calls = random.random(200) / 2 + labels * 0.2, random.random(200) < np.where(labels, 0.7, 0.2)
    read = predictions_of({"m": scores}, labels).mapped(lambda rows: rows.assign(reader=calls * 1.0))
    alarms, hits, _ = roc_curve(labels, scores, drop_intermediate=False)
    expected = hits[alarms <= calls[~labels].mean() + 1e-9].max()
    found = against_reader(read)
    assert found["its gain over the reader there"]["sensitivity"].values[0] == pytest.approx(
        expected - calls[labels].mean()
    )


def results_of(scores, labels):
    rows = predictions_of({"m": scores}, labels)
    return Results(
        {"headline": {"protocol": "leak-free", "experiment": "main", "model": "m", "level": "image"}},
        rows,
        summarise(rows),
    )


def test_the_answer_says_what_it_cannot_claim():
    random, labels = np.random.default_rng(0), np.arange(100) % 2 == 0
    assert list(cautions(results_of(labels * 0.8 + 0.1, labels))) == []
    assert "calls one class only" in next(cautions(results_of(labels * 0.2, labels)))
    assert "too small to tell" in next(cautions(results_of(labels[:8] * 0.9, labels[:8])))
    chance = results_of(random.random(100) * 0.9 + 0.05 * labels, labels)
    assert chance.score()["value"] > 0.5 and "not shown to be better than chance" in next(cautions(chance))
    for results, verb in (chance, "is not shown to beat"), (results_of(labels * 0.9, labels), "beats"):
        results.info["baseline"] = against_baselines(results, predictions_of({"border": np.full(100, 0.5)}, labels))
        assert next(findings.against_baseline(results)).startswith(f"It {verb} the best")
