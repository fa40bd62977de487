"""Calibration, pooling and thresholds, on simulated scores and on real fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier

from ctensemble import MeanVote, add_ensemble, cross_predict, split
from ctensemble.calls import POOLINGS, Aim, called, pool
from ctensemble.decisions.choosing import call_for, choose, decide, prevalences
from ctensemble.predictions import Predictions, scored
from ctensemble.stats.summary import summarise
from factories import CLASSES, phantom_cohort, predictions_of, tiny


def drawn(random, patients, prevalence, slices=1, lesion=1, skill=3.0, offset=-4.0):
    """Validation rows, then test rows, of a model that is far too slow to call disease."""
    tables = []
    for role, count in ("validation", patients), ("test", 10 * patients):
        patient = np.arange(count).repeat(slices)
        labels = (patient < prevalence * count) & (np.arange(len(patient)) % slices < lesion)
        scores = expit(offset + 0.5 * (random.normal(size=len(patient)) + skill * labels))
        table = predictions_of({"m": scores}, labels, [f"{role}{one}" for one in patient], role=role).table
        tables.append(table.assign(image=role + table["image"]))
    table = pd.concat(tables, ignore_index=True)
    return Predictions(table, CLASSES, "COVID", splits=table)


def decided(raw, aim=None):
    return decide(raw, prevalences(raw, raw.table.drop_duplicates("image").set_index("image")["label"]), aim or Aim())


def figures(predictions, level):
    return summarise(predictions, [level]).set_index("metric")["value"]


@pytest.mark.parametrize("prevalence", [0.02, 0.15, 0.5])
@pytest.mark.parametrize("level", ["image", "patient"])
def test_calls_are_useful_and_probabilities_honest_at_any_prevalence(prevalence, level):
    predictions, _ = decided(drawn(np.random.default_rng(0), 300, prevalence, slices=8, lesion=3))
    rows, found = predictions.select(role="test").at(level), figures(predictions, level)
    share = (rows.table["label"] == "COVID").mean()
    assert min(found["sensitivity"], found["specificity"]) > 0.85
    assert rows.table["p_COVID"].mean() == pytest.approx(share, abs=0.02)
    assert found["brier"] < 0.7 * share * (1 - share)


def test_a_perfect_slice_classifier_finds_everyone_with_a_small_lesion():
    raw = drawn(np.random.default_rng(0), 20, 0.15, slices=32, lesion=10, skill=40, offset=-10)
    assert figures(raw, "patient")["sensitivity"] == 0
    assert figures(decided(raw)[0], "patient")[["sensitivity", "specificity"]].tolist() == [1, 1]


@pytest.mark.parametrize("name", ["sensitivity", "specificity"])
@pytest.mark.parametrize("share", [0.6, 0.9])
def test_an_aim_is_reached_on_average(name, share):
    random = np.random.default_rng(1)
    runs = [decided(drawn(random, 60, 0.3, skill=1.5), Aim(**{name: share}))[0] for _ in range(20)]
    assert np.mean([figures(one, "image")[name] for one in runs]) == pytest.approx(share, abs=0.05)


@given(st.integers(0, 99))
def test_test_rows_choose_nothing_and_ranks_are_kept(seed):
    raw = drawn(np.random.default_rng(seed), 20, 0.3, slices=3, lesion=2, skill=seed % 3 - 1)
    (predictions, decisions), test = decided(raw), raw.table["role"] == "test"
    changed = raw.table.assign(label=raw.table["label"].mask(test, "COVID"), p_COVID=raw.table["p_COVID"].mask(test, 1))
    assert decided(replace(raw, table=changed))[1] == decisions
    assert (np.diff(predictions.table["p_COVID"].to_numpy()[np.argsort(raw.table["p_COVID"])]) >= 0).all()
    assert decide(predictions, {key[0]: one.prevalence for key, one in decisions.items()}, Aim())[1] == decisions


def test_the_published_protocol_stays_as_it_is():
    raw = drawn(np.random.default_rng(0), 40, 0.3, slices=2).mapped(lambda rows: rows.assign(protocol="published"))
    predictions, decisions = decided(replace(raw, splits=raw.table), Aim(sensitivity=0.9))
    assert not decisions
    pd.testing.assert_frame_equal(predictions.at("patient").table, raw.at("patient").table)


def test_each_scan_is_scored_on_its_own():
    raw = drawn(np.random.default_rng(0), 30, 0.3, slices=8, lesion=4, skill=8)
    rows = np.arange(len(raw.table))
    table = raw.table.assign(
        image=raw.table["patient"] + "-visit" + (rows % 8 // 4).astype(str) + "#" + (rows % 4).astype(str)
    )
    scans = decided(replace(raw, table=table, splits=table))[0].select(role="test").at("scan").table
    assert scans.groupby("patient").size().eq(2).all()
    assert scans["scan"][scans["label"] == "COVID"].str.endswith("visit0").all()
    assert (scans["label"] == scans["predicted"]).mean() > 0.97


@given(st.integers(0, 99), st.sampled_from(list(POOLINGS)))
def test_pooling_is_the_mean_of_the_highest(seed, pooling):
    random = np.random.default_rng(seed)
    unit = random.permutation(np.arange(6).repeat(random.integers(1, 40, 6)))
    scores = random.random(len(unit))
    own = [np.sort(scores[unit == one])[::-1] for one in range(6)]
    share, fewest = POOLINGS[pooling]
    expected = [one[: max(fewest, round(share * len(one)))].mean() for one in own]
    np.testing.assert_allclose(pool(np.c_[1 - scores, scores], unit, pooling, [1])[:, 1], expected)


@pytest.mark.parametrize("classes", [("normal", "nodule"), ("normal", "nodule", "pneumonia")])
@pytest.mark.parametrize("detects", [False, True])
def test_a_lesion_in_one_slice_of_twenty_is_found_whatever_the_classes(classes, detects):
    random, patient = np.random.default_rng(0), np.arange(90).repeat(20)
    truth, count = patient % len(classes), len(classes)
    shown = np.eye(count)[np.where(np.arange(len(patient)) % 20 == 7, truth, 0)]
    logits = 3 * shown + random.normal(0, 0.3, (len(patient), count)) + random.normal(0, 0.4, (90, count))[patient]
    table = pd.DataFrame({"patient": patient, "group": patient, "label": np.take(classes, truth)})
    rows = Predictions(scored(table, softmax(logits, 1), classes), classes, "nodule" if count == 2 else None)
    decision = choose(rows, dict.fromkeys(["image", "patient"], [1 / count] * count), Aim(), detects)
    pooled = decision.pooled(decision.image.calibrated(rows.probabilities), patient, rows.diseases)
    assert decision.pooling == "highest" and (pooled.argmax(1) == truth[::20]).mean() > 0.95


def test_a_rare_one_of_three_classes_is_found_and_raw_cutoffs_give_the_same_calls():
    random, shares = np.random.default_rng(0), np.array([0.8, 0.17, 0.03])
    truth = random.choice(3, 3000, p=shares)
    raw = softmax(random.normal(size=(3000, 3)) + 2.5 * np.eye(3)[truth] + [4, 0, -4], axis=1)
    call = call_for(raw, truth, np.arange(3000), shares, Aim(), None)
    calls = called(call.calibrated(raw), call.cutoffs, None)
    assert min((calls[truth == one] == one).mean() for one in range(3)) > 0.85
    np.testing.assert_allclose(call.calibrated(raw).mean(0), shares, atol=0.005)
    assert (called(raw, call.raw_cutoffs, None) == calls).mean() > 0.999


def test_thin_validation_chooses_no_epoch_and_calibrates_on_rows_that_were_left_out():
    cohort = phantom_cohort(40, 2)
    splits = split(cohort, 1, "both")
    predictions = add_ensemble(cross_predict([tiny(epochs=3)], cohort, splits), "vote", MeanVote())
    crossed, training = predictions.crossed, splits.query("protocol == 'leak-free' and role == 'train'")
    assert set(predictions.table["role"]) == {"validation", "test"}
    for _, own in crossed.groupby("model"):
        assert sorted(own["image"]) == sorted(training["image"])
    assert set(crossed["model"]) == {"tiny_a", "vote"}
    assert [
        fit.best_epoch for (fold, name), fit in predictions.parts.items() if (fold[0], name) == ("leak-free", "tiny_a")
    ] == [3]
    _, decisions = decide(predictions, prevalences(predictions, cohort.table.set_index("image")["label"]), Aim())
    assert {decision.patient.chosen_on for decision in decisions.values()} == {16}


def test_a_forest_is_calibrated_on_rows_that_it_did_not_learn():
    random = np.random.default_rng(0)
    raw = drawn(random, 100, 0.5, skill=0)
    noise = scored(raw.table, random.dirichlet([1, 1], len(raw.table)), CLASSES)
    stacked = add_ensemble(replace(raw, table=noise), "forest", RandomForestClassifier(20))
    assert figures(decided(stacked)[0].select(model="forest"), "image")["brier"] < 0.27


def test_a_few_patients_do_not_spoil_a_model_that_is_already_honest():
    random, shares, errors = np.random.default_rng(0), np.array([0.5, 0.5]), []
    for _ in range(30):
        truth = np.arange(24) % 2
        honest = expit(1.5 * (random.normal(size=24) + 1.5 * (truth - 0.5)))
        rows = np.c_[1 - honest, honest]
        calls = (call_for(rows, truth, np.arange(24), shares, Aim(), 1, neutral) for neutral in ([shares], []))
        errors.append([np.abs(call.calibrated(rows) - rows).mean() for call in calls])
    held_back, plain = np.mean(errors, axis=0)
    assert held_back < 0.6 * plain
