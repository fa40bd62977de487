"""Every method notebook, end to end, on three classes."""

import shutil

import nbformat
import nibabel
import numpy as np
import pandas as pd
import pytest

from ctensemble import library, load_run, predict
from ctensemble.data.phantom import Phantom
from ctensemble.inference.scans import load_scans
from ctensemble.inference.scoring import score_cohort
from ctensemble.recipe import load_recipe
from ctensemble.study import OPTIONS
from factories import command, volume, write_manifest, write_nifti

SMALL = {
    "et-net": "-p members tiny_a,tiny_b -p others none -p epochs 8",
    "wae-stacking": "-p members tiny_a,tiny_b -p epochs 4 -p trees 10",
    "hdl-edl": "-p members tiny_a,tiny_d -p batch_size 4 -p epochs 5 -p segmenter_examples 200 -p segmenter_epochs 2",
    "aiem-dc": "-p time_steps 8 -p shark_budget 2 -p bat_budget 10",
    "best": "-p members tiny_a,tiny_b -p segmenter_examples 200 -p segmenter_epochs 2",
}


@pytest.mark.parametrize("name", SMALL)
def test_test_labels_reach_only_the_published_protocol_and_predict_repeats_the_run(name, tmp_path, monkeypatch):
    manifest = write_manifest(tmp_path, Phantom(36, 2, classes=3))
    table = pd.read_csv(manifest)
    tested = table["split"] == "test"
    table.loc[tested, "label"] = np.roll(table["label"][tested], 2)
    table.to_csv(tmp_path / "changed.csv", index=False)
    for source in "cohort", "changed":
        options = f"--preset demo --protocol both -p folds given {SMALL[name]}".split()
        command(
            "run",
            name,
            "--data",
            tmp_path / f"{source}.csv",
            *options,
            "--out",
            tmp_path / source,
            CTENSEMBLE_CACHE=tmp_path / f"{source}-cache",
        )
    first, second = load_run(shutil.move(tmp_path / "cohort", tmp_path / "moved")), load_run(tmp_path / "changed")
    assert not np.array_equal(first.tested.truth, second.tested.truth)
    np.testing.assert_array_equal(first.tested.probabilities, second.tested.probabilities)
    published = [run.predictions.tested("published", model=name).probabilities for run in (first, second)]
    assert not np.array_equal(*published)
    assert {"balanced_accuracy", "auc[pneumonia]"} <= set(first.metrics["metric"])

    monkeypatch.setenv("CTENSEMBLE_CACHE", str(tmp_path / "empty"))
    cohort, expected = first.prepare(load_scans(first, [manifest], None)), first.tested.select(model=name)
    np.testing.assert_allclose(
        score_cohort(first, cohort)[0, cohort.rows(expected.table["image"])], expected.probabilities, atol=1e-4
    )

    scan = write_nifti(tmp_path / "new" / "scan.nii.gz", volume(90, 40))
    result = predict(first, scan, out=tmp_path / "predicted")
    assert (len(result.slices), len(result.patients)) == (32, 1)
    if name == "hdl-edl":
        mask, original = nibabel.load(tmp_path / "predicted/masks/scan.nii.gz"), nibabel.load(scan)
        assert (mask.shape, mask.affine.tolist()) == (original.shape, original.affine.tolist())
        assert np.median(original.get_fdata()[mask.get_fdata() > 0]) < -400
        experiments = {"main", "dc1", "dc5-augmented", "north-to-south", "south-to-north"}
        assert experiments <= set(first.metrics["experiment"])


@pytest.mark.parametrize("name", SMALL)
def test_every_option_and_recipe_key_is_a_parameter(name):
    [cell] = [
        c for c in nbformat.read(library.notebooks()[name], 4).cells if "parameters" in c.metadata.get("tags", ())
    ]
    assert {line.split(" = ")[0] for line in cell.source.splitlines() if " = " in line} == {
        *OPTIONS,
        *load_recipe(name).values,
    }
    assert all(
        load_recipe(name, preset).values.keys() == load_recipe(name).values.keys() for preset in ("demo", "quick")
    )


@pytest.mark.parametrize("path", library.notebooks().values(), ids=lambda path: path.stem)
def test_notebooks_are_committed_small_and_with_their_outputs(path):
    assert path.stat().st_size < 1_000_000
    text = path.read_text(encoding="utf-8")
    assert "The data is synthetic" in text
    assert '"folder"' not in text
