"""Our own recipe end to end: one label for a patient, masks, another body part, and another site."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ctensemble import InputError, load_run, predict
from ctensemble.models.backbones import weight_file
from ctensemble.models.device import keras
from ctensemble.sources.phantom import Phantom
from ctensemble.widgets import CaseBrowser
from factories import command, write_nifti

SLICES, LESION = 6, 4
DENSITY = {True: 800, False: 300}  # HU added; the stand-in networks can only tell ground glass


def write_focal(folder, patients, seed, solid=True):
    """Healthy chests, half of which have one round lesion in one slice."""
    rows, (y, x) = [], np.indices((128, 128))
    for patient in range(patients):
        slices, name = Phantom(patients, SLICES, lesions=False, seed=seed).patient(patient), f"s{seed}p{patient}.nii.gz"
        volume, lungs = np.stack([one.hounsfield for one in slices]), slices[LESION].lungs
        mask = np.zeros(volume.shape, np.uint8)
        if patient % 2:
            centre = np.argwhere(lungs & ((x < 64) == (patient % 4 == 1))).mean(0)
            mask[LESION] = lungs & (np.hypot(y - centre[0], x - centre[1]) < 12)
            write_nifti(folder / "masks" / name, mask)
        write_nifti(folder / name, (volume + mask * np.int16(DENSITY[solid])).clip(-1024))
        rows.append((name, ["normal", "nodule"][patient % 2], name[:-7]))
    pd.DataFrame(rows, columns=["image", "label", "patient"]).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def run_best(data, out, *options):
    command("run", "best", "--data", data, "--preset", "demo", "-p", "folds", 2, *options, "--out", out)
    return load_run(out)


def test_one_label_for_a_patient_finds_the_slice_and_the_place_at_home_and_elsewhere(tmp_path):
    try:
        weight_file("dinov2_small")
    except InputError:
        pytest.skip("needs DINOv2's weights")
    focal = write_focal(tmp_path / "focal", 40, 0)  # enough for each fold to choose its pooling on
    run = run_best(focal, tmp_path / "runs/best", "-p", "members", "dinov2_small", "-p", "image_size", 140)
    slices = run.tested.select(model="best").table
    truth = (slices["label"] == "nodule") & slices["image"].str.contains(f"#{LESION}")
    assert run.score()["value"] > 0.9 and roc_auc_score(truth, slices["p_nodule"]) > 0.95
    assert {decision.pooling for decision in run.decisions.values()} == {"highest"}
    assert set(pd.read_csv(run.folder / "peaks.csv")["image"]) == set(slices["image"])
    tables = {path.stem: pd.read_csv(path) for path in (run.folder / "tables").iterdir()}
    assert not tables["ablation"]["model"].str.contains("paintings").any()
    blanked = tables["lungs-blanked"].query("model == 'best'")["auc"].str[:5].astype(float).tolist()
    assert blanked[0] > 0.9 > 0.8 > blanked[1]
    assert tables["painted"]["share that rose"][0] > 0.8
    assert tables["findings"]["patient"].str.startswith("patient-").all()
    assert "detector&#x27;s map" in CaseBrowser(run).still()

    other = write_focal(tmp_path / "other", 8, 1)
    result = predict(run, other, lesion_masks=other.parent / "masks", out=tmp_path / "runs/away")
    for peak in result.peaks[result.peaks["image"].str.contains(rf"p[1357]\.nii\.gz#{LESION}")].itertuples():
        where = np.argwhere(result.cohort.lesion(result.cohort.rows([peak.image])[0])).mean(0)
        assert np.hypot(peak.y - where[0], peak.x - where[1]) < 12 + 6  # its radius, and half a patch
    scored = pd.read_csv(result.folder / "tables/against-masks.csv")
    assert scored["heat"].tolist() == ["The detector's map", "Grad-CAM"] and scored["peak in a lesion"][0] >= 0.75

    predict(run, focal.parent / "s0p1.nii.gz", out=tmp_path / "runs/unlabelled", report=False)
    command("compare", tmp_path / "runs", "--out", tmp_path / "page")
    away = result.metrics.query("metric == 'auc' and level == 'image'")["value"].item()
    travels = pd.read_csv(tmp_path / "page/tables/elsewhere.csv")
    assert travels["auc"].tolist() == pytest.approx([run.score(level="image")["value"], away], abs=1e-6)
    assert "lack new, labelled scans" in (tmp_path / "page/report.html").read_text(encoding="utf-8")


def test_any_region_with_masks_and_a_backbone_that_ends_in_a_vector(tmp_path):
    layers, focal = keras.layers, write_focal(tmp_path / "focal", 24, 0, solid=False)
    stack = [keras.Input((32, 32, 3)), layers.Rescaling(1 / 255), layers.Conv2D(4, 3), layers.GlobalMaxPooling2D()]
    keras.Sequential(stack).save(tmp_path / "mine.keras")
    options = "-p", "region", "any", "-p", "window", "-600,1500", "-p", "members", f"tiny_a,{tmp_path / 'mine.keras'}"
    run = run_best(focal, tmp_path / "run", *options, "-p", "lesion_masks", focal.parent / "masks")
    assert run.preparation.segmenter is None and run.detects and "mine-deep" in run.members
    assert run.score(model="tiny_a-deep")["value"] > 0.8
    assert not any("had no effect" in remark for remark in run.info["remarks"])
    assert pd.read_csv(run.folder / "tables/against-masks.csv")["n"].tolist() == [12, 12]
    assert str(focal.parent) not in (run.folder / "report.html").read_text(encoding="utf-8")
    assert len(predict(run, focal.parent / "s0p1.nii.gz", out=tmp_path / "out").peaks) == SLICES
