"""The patch detector: its paintings, its bags, users' masks, and what it says of where it looks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from ctensemble import (
    InputError,
    classify_features,
    cross_predict,
    load_cohort,
    split,
    train_detectors,
    with_lesions,
)
from ctensemble.data.images import Images
from ctensemble.data.preprocess import Preprocessing
from ctensemble.recipe import load_recipe
from ctensemble.sources.phantom import Phantom
from ctensemble.training import bags
from ctensemble.training.folds import fold_rows
from ctensemble.training.patches import Patches
from detectors import NOTEBOOK, detector, detector_outputs, mean_difference, square
from factories import phantom_cohort, picture, save, volume, write_nifti

SEEDS = st.integers(0, 2**31)


@given(SEEDS)
def test_opacities_are_painted_in_the_lungs_and_only_brighten(seed):
    lungs, plain = Phantom(slices=4).patient(1)[0].lungs, picture(1)
    painted, lesion = NOTEBOOK["paint_lungs"](plain, lungs, np.random.default_rng(seed))
    assert not (lesion & ~lungs).any()
    assert not lesion.any() or (painted - plain)[lesion].mean() > 0
    far = ndimage.distance_transform_edt(~lungs) > 7
    np.testing.assert_allclose(painted[far], plain[far], atol=0.5)


def test_tissue_is_painted_where_there_is_some():
    random, plain = np.random.default_rng(0), np.pad(np.full((200, 200), 100, np.uint8), 54)
    painted, lesion = NOTEBOOK["paint_tissue"](plain, None, random)
    assert (painted - plain)[lesion].min() > 5 and ndimage.binary_dilation(plain > 0)[lesion].all()
    assert not NOTEBOOK["paint_tissue"](plain * 0, None, random)[1].any()


@given(SEEDS, st.integers(1, 4), st.integers(1, 9))
def test_top_marks_each_bags_highest_patches_and_take_reads_them(seed, slices, count):
    random = np.random.default_rng(seed)
    features, bag = random.normal(size=(12, 2, 3, 1)).astype(np.float32), random.integers(0, 3, 12)
    none, among = np.zeros((12, 1), bool), random.random((12, 1)) < 0.7
    patches = Patches(none, none, none, np.ones((12, 6)), np.zeros((12, 6)), bag, random, features.__getitem__)
    scores = patches.scores(np.ones(1))
    chosen = patches.top(scores, among, slices, count)
    merit = np.sort(scores, 1)[:, -count:].mean(1)
    for one in np.unique(bag):
        own = np.flatnonzero((bag == one) & among[:, 0])
        assert set(np.flatnonzero(chosen.any(1) & (bag == one))) == set(own[np.argsort(-merit[own])[:slices]])
    assert all((row[marks].min(initial=9) >= row[~marks]).all() for row, marks in zip(scores, chosen, strict=True))
    np.testing.assert_array_equal(patches.take(chosen, 100)[:, 0], scores[chosen])
    assert len(patches.take(chosen, 2)) == min(2, chosen.sum())


@given(st.lists(st.integers(0, 6), min_size=1, max_size=9))
def test_joined_images_give_any_rows_in_order(rows):
    pixels = np.arange(7, dtype=np.uint8).reshape(7, 1, 1)
    assert (Images.of(pixels[:4]) + Images.of(pixels[4:])).pixels(np.array(rows)).ravel().tolist() == rows


def test_a_fold_paints_its_own_controls_and_never_reads_another_rows_mask():
    cohort = phantom_cohort(24, 2)
    splits = split(cohort, 1)
    [fold], painter = fold_rows(cohort, splits), bags.Bags(cohort, square, 50)
    canvases = painter._canvases(fold.train)
    assert set(canvases) == {row for row in fold.train if cohort.table["label"][row] == "non-COVID"}

    def masked(rows):
        images = cohort.table["image"][rows]
        return replace(cohort, lesions={name: np.packbits(Phantom(24, 2).truth(name).lesions) for name in images})

    plain = detector_outputs(cohort, splits)
    np.testing.assert_array_equal(detector_outputs(masked(fold.held_rows), splits), plain)
    assert not np.array_equal(detector_outputs(masked(fold.train), splits), plain)


def test_a_fit_is_cached_until_its_teacher_or_painter_changes():
    cohort = phantom_cohort(24, 2)

    def path(teach, paint):
        return train_detectors([detector(teach)], cohort, split(cohort, 1), paint, 8)[0].results[0][0].path

    def opposite(patches):
        return -mean_difference(patches)[0], 0.0

    def darker(picture, lungs, random):
        return square(picture // 2, lungs, random)

    first = path(mean_difference, square)
    assert len({first, path(mean_difference, square), path(opposite, square), path(mean_difference, darker)}) == 3


def test_bags_follow_the_labels_and_a_fit_takes_a_bounded_number_whole(monkeypatch):
    cohort = phantom_cohort(24, 3)
    everyone = np.arange(72)
    assert len(set(bags.Bags(cohort, square, 1).numbered(everyone))) == 24
    by_slice = cohort.with_table(cohort.table.assign(label=cohort.table["label"].mask(everyone == 0, "non-COVID")))
    assert len(set(bags.Bags(by_slice, square, 1).numbered(everyone))) == 35 + 13

    monkeypatch.setattr(bags, "MOST_SLICES", 10)
    [fold] = fold_rows(cohort, split(cohort, 1))
    kept = cohort.table.iloc[bags.Bags(cohort, square, 1).parts(fold)[0].train]
    assert kept["label"].value_counts().tolist() == [12, 12] and set(kept["patient"].value_counts()) == {3}


def test_any_region_has_a_window_for_tissue_and_nothing_to_paint_is_said_plainly():
    assert load_recipe("best", given={"region": "any"}).window == [40, 400]
    assert load_recipe("best", given={"region": "any", "window": "40,80"}).window == [40, 80]
    assert load_cohort(region="any").reading.window == (40, 400) and load_recipe("best").window == [-600, 1500]
    cohort = phantom_cohort(24, 2)
    with pytest.raises(InputError, match="No lesion could be painted.*`window`"):
        train_detectors([detector()], cohort, split(cohort, 1), lambda picture, *_: (picture, picture < 0), 8)


def test_a_teacher_and_an_optimizer_are_not_mixed_up():
    cohort = phantom_cohort(24, 2)
    with pytest.raises(InputError, match="`train_detectors` goes with a function"):
        cross_predict([detector()], cohort, split(cohort, 1))
    with pytest.raises(InputError, match="`train_detectors` goes with a function"):
        train_detectors([detector("adam")], cohort, split(cohort, 1), square, 8)


def test_only_a_model_made_of_detectors_detects():
    cohort = phantom_cohort(24, 2)
    trained = train_detectors([detector()], cohort, split(cohort, 1), square, 8)
    predictions = classify_features("whole", NOTEBOOK["feature_fusion"], trained)
    found = {model: predictions.detects(trained[0].rows.fold, model) for model in predictions.models}
    assert found == {"tiny_a-middle": True, "tiny_a-deep": True, "whole": False}


def test_the_body_is_cropped_to_and_its_couch_is_not():
    head = np.zeros((256, 256), np.uint8)
    head[40:200, 60:190], head[240:243] = 120, 255
    assert Preprocessing("body")(head, 64, None, None).mean() > 85
    assert not Preprocessing("body")(head * 0, 64, None, None).any()


@pytest.fixture
def scans(tmp_path):
    rows = [(f"{name}.png", label, name[0]) for name, label in [("a/1", "ill"), ("b/1", "normal"), ("b/2", "normal")]]
    for number, (image, *_) in enumerate(rows):
        save(tmp_path / image, picture(number))
    write_nifti(tmp_path / "c.nii.gz", volume(4))
    table = pd.DataFrame([*rows, ("c.nii.gz", "ill", "c")], columns=["image", "label", "patient"])
    table.to_csv(tmp_path / "cohort.csv", index=False)
    return load_cohort(tmp_path / "cohort.csv")


def test_masks_find_their_scans_and_slices_however_they_were_saved(scans, tmp_path, capfd):
    mask = np.zeros((4, 128, 128), np.uint8)
    mask[2, 30:50, 70:80] = 2
    write_nifti(tmp_path / "masks/C_seg.nii.gz", mask)
    save(tmp_path / "masks/a/1.jpg", mask[2] // 2 * 255)
    save(tmp_path / "masks/2-mask.png", mask[2] > 0)
    save(tmp_path / "masks/stranger.png", mask[2])
    cohort = with_lesions(scans, tmp_path / "masks")
    for image in "a/1.png", "b/2.png", "c.nii.gz#2":
        np.testing.assert_array_equal(cohort.lesion(cohort.rows([image])[0]), mask[2] > 0)
    assert not cohort.lesions["c.nii.gz#1"].any() and "b/1.png" not in cohort.lesions
    assert "stranger.png" in capfd.readouterr().err


@pytest.mark.parametrize(
    "names, side, message",
    [
        (["1.png"], 128, "it fits a/1.png and b/1.png"),
        (["2.png"], 64, "its shape is"),
        (["2.png", "2_mask.png"], 128, "another mask too"),
        (["x.png"], 128, "has the name of a scan"),
        ([], 128, "must name a folder"),
    ],
)
def test_masks_that_cannot_be_placed_are_refused(scans, tmp_path, names, side, message):
    for name in names:
        save(tmp_path / "masks" / name, np.eye(side, dtype=np.uint8))
    with pytest.raises(InputError, match=message):
        with_lesions(scans, tmp_path / "masks")
