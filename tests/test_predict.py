"""When `predict` is out of its depth, whom it recognises, and where it draws the line."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from ctensemble import InputError, load_run, predict
from ctensemble.readers.pictures import resize
from ctensemble.readers.selection import to_bytes
from ctensemble.runs.tables import read_csv
from factories import command, picture, save, unpacked, volume


def clinic(folder, patients, change=lambda pixels: pixels):
    for patient in patients:
        for index in range(2):
            save(
                folder / ["COVID", "normal"][patient % 2] / f"new{patient}/{index}.png", change(picture(patient, index))
            )
    return folder


def test_strange_pictures_are_scored_with_a_warning_and_unseen_ones_from_home_are_not(finished, tmp_path):
    random, slices = np.random.default_rng(0), volume(70)
    strange = {
        "blank": np.full((128, 128), 255, np.uint8),
        "square": np.pad(np.full((60, 60), 255, np.uint8), 34),
        "noise": random.integers(0, 256, (128, 128), np.uint8),
        "clouds": (ndimage.gaussian_filter(random.normal(size=(128, 128)), 6) * 1500 + 128)
        .clip(0, 255)
        .astype(np.uint8),
        "negative": 255 - picture(70),
        "window": to_bytes(slices[0], True, (40, 400)),
        "projection": resize(to_bytes(volume(70, 40).mean(1), False), 128),
    }
    for name, pixels in strange.items():
        save(tmp_path / "strange" / f"{name}.png", pixels)
    printed = command("predict", finished, tmp_path / "strange", "--out", tmp_path / "out")
    assert "Warning: 6 of 7 slices are not to be trusted: unlike" in printed and "blank picture" in printed
    for name in "predictions", "patients":
        rows = read_csv(tmp_path / f"out/{name}.csv")
        assert len(rows) == len(strange) and rows["p_COVID"].notna().all() and (rows["warning"] != "").all()
    home = predict(finished, clinic(tmp_path / "home", range(100, 150)), out=tmp_path / "at-home", report=False)
    assert (home.slices["warning"] != "").mean() <= 0.1
    assert not home.info["batch_warning"] and not home.patients["in_training"].any()
    assert len(json.dumps(json.loads((finished / "models/looks.json").read_text()))) < 100_000


def test_a_shifted_site_is_named_and_its_labelled_scans_set_the_threshold(finished, tmp_path):
    def brighter(pixels):
        return (255 * (pixels / 255) ** 0.6).astype(np.uint8)

    new, local = (
        clinic(tmp_path / "new", range(100, 140), brighter),
        clinic(tmp_path / "local", range(138, 180), brighter),
    )
    before = predict(finished, new, out=tmp_path / "before", report=False)
    after = predict(finished, new, local=local, specificity=0.8, out=tmp_path / "after")
    assert "as a whole are unlike the training data" in before.warnings[0]
    assert before.slices["p_COVID"].equals(after.slices["p_COVID"])
    scores = after.metrics.set_index(["protocol", "level", "metric"])
    assert scores.loc[("external", "patient", "specificity"), ["value", "n"]].tolist() == pytest.approx(
        [0.8, 38], abs=0.2
    )
    assert scores.loc[("set-the-threshold", "patient", "auc"), "n"] == 2
    with pytest.raises(InputError, match="needs 3 labelled patients of each class"):
        predict(finished, new, local=clinic(tmp_path / "few", range(200, 204)), out=tmp_path / "few-out")


def test_a_threshold_or_another_aim_can_be_given(finished, tmp_path):
    new = clinic(tmp_path / "new", range(100, 120))
    own = predict(finished, new, out=tmp_path / "own", report=False).patients
    threshold = own["p_COVID"].sort_values().iloc[5]
    command("predict", finished, new, "-p", "threshold", threshold, "--out", tmp_path / "given")
    assert (read_csv(tmp_path / "given/patients.csv")["predicted"] == "COVID").sum() == 15
    keen, strict = (
        predict(finished, new, out=tmp_path / name, report=False, **{name: 0.9}).info["cutoffs"]["patient"][0]
        for name in ("sensitivity", "specificity")
    )
    assert keen < strict
    for wrong, cause in ({"threshold": 50}, "from 0 to 1"), ({"threshold": 0.5, "sensitivity": 0.9}, "leaves nothing"):
        with pytest.raises(InputError, match=cause):
            predict(finished, new, out=tmp_path / "wrong", **wrong)


def test_training_patients_are_known_by_their_id_or_by_a_copy_and_scored_apart(finished, manifest, tmp_path):
    new = clinic(tmp_path / "new", range(100, 106))
    save(new / "COVID/mrn002/follow-up.png", picture(300))
    for index, path in enumerate(sorted((manifest.parent / "scans/MRN005").iterdir())):
        Image.open(path).resize((200, 200)).save(save(new / f"normal/renamed/{index}.jpg", picture()), quality=70)
    result = predict(finished, new, out=tmp_path / "out")
    assert result.patients["patient"][result.patients["in_training"]].tolist() == ["mrn002", "renamed"]
    assert result.info["recognised"] == {"their id": 1, "a copy of a slice": 1}
    counts = result.metrics.query("level == 'patient'").groupby("protocol")["n"].first()
    assert counts.to_dict() == {"external": 6, "seen-in-training": 2}


def test_an_older_run_keeps_its_calls_and_says_that_it_cannot_warn(tmp_path):
    run = load_run(unpacked("2/et-net", tmp_path / "run"))
    result = predict(run, clinic(tmp_path / "new", range(100, 106)), out=tmp_path / "out", report=False)
    np.testing.assert_allclose(
        result.slices.groupby("patient", sort=False)["p_COVID"].mean(), result.patients["p_COVID"], atol=1e-7
    )
    assert ((result.patients["p_COVID"] > 0.5) == (result.patients["predicted"] == "COVID")).all()
    assert "cannot tell" in result.warnings[0]
