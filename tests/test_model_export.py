"""`export`: the model alone, in files that plain Keras loads and that `predict` takes."""

import json
import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ctensemble import InputError, MeanVote, RankFusion, backbone, export, load_run, predict
from ctensemble.ensembles.base import Tempered
from ctensemble.exports.rows import keeping_rows
from ctensemble.models import portable
from ctensemble.models.device import keras
from ctensemble.models.interchange import save_onnx
from ctensemble.models.trace import Tracer
from ctensemble.models.transformer import dinov2
from factories import ROOT, SMALL, command, picture, unpacked

PLAIN_KERAS = """
import sys, keras, numpy as np
found = keras.saving.load_model(sys.argv[1]).predict(np.load(sys.argv[2])[..., None], verbose=0)
assert not any(name.startswith("ctensemble") for name in sys.modules)
np.savez(sys.argv[3], **found)
"""


def in_plain_keras(path, pixels, folder):
    np.save(folder / "in.npy", pixels)
    subprocess.run([sys.executable, "-c", PLAIN_KERAS, path, folder / "in.npy", folder / "out.npz"], check=True)
    return dict(np.load(folder / "out.npz"))


def contents(folder):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())


def test_an_export_holds_nothing_of_any_patient_and_predicts_as_its_run(finished, manifest, tmp_path):
    command("export", finished, "--out", out := tmp_path / "export")
    run, everything = load_run(finished), b"".join(contents(out))
    private = ["MRN0", str(manifest.parent), str(finished), run.info["data"]["fingerprint"], *run.seen, *run.hashes]
    assert [text for text in private if text.encode() in everything] == []
    assert {path.name for path in out.iterdir()} == {
        "README.md",
        "model-card.md",
        "export.json",
        "metrics.csv",
        "models",
    }
    assert sorted(path.name for path in out.glob("models/tiny_a*")) == ["tiny_a.keras", "tiny_a.onnx"]
    assert "level -600, width 1500" in (out / "README.md").read_text(encoding="utf-8")

    own, exported = (predict(source, manifest, out=tmp_path / f"by-{source.name}") for source in (finished, out))
    pd.testing.assert_frame_equal(own.patients.drop(columns="in_training"), exported.patients, atol=1e-5)
    assert set(exported.metrics["protocol"]) == {"not-checked-against-training"}
    report = (exported.folder / "report.html").read_text(encoding="utf-8")
    assert "cannot recognise its training patients" in report and "never seen" not in report and "its heat" in report

    tested = run.tested.raw.select(model="tiny_a").table
    pixels = own.cohort.images(48).pixels(own.cohort.rows(tested["image"]))
    found = in_plain_keras(out / "models/tiny_a.keras", pixels, tmp_path)["tiny_a"]
    np.testing.assert_allclose(found[np.arange(len(tested)), tested["fold"] - 1, 0], tested["p_COVID"], atol=1e-4)

    with pytest.raises(InputError, match="--local"):
        predict(out, manifest, sensitivity=0.9, out=tmp_path / "aimed")
    assert "0 local" not in predict(out, manifest, local=manifest, out=tmp_path / "local", report=False).summary[1]
    with pytest.raises(InputError, match="only `predict` takes"):
        load_run(out)
    with pytest.raises(InputError, match="holds other files"):
        export(finished, finished)
    (out / "models/tiny_b.keras").write_bytes(b"cut short")
    with pytest.raises(InputError, match="tiny_b.keras is missing or damaged"):
        predict(out, manifest, out=tmp_path / "damaged")


@pytest.mark.parametrize("stored", [*(f"3/{name}" for name in SMALL), "1/et-net", "2/best"])
def test_every_method_is_exported_with_the_same_probabilities(stored, tmp_path):
    (version, name), run = stored.split("/"), unpacked(stored, tmp_path / "run")
    if name == "aiem-dc":
        with pytest.raises(InputError, match="SVC.*--accept-rows"):
            export(run, tmp_path / "export")
        assert not (tmp_path / "export").exists()
    out = export(run, tmp_path / "export", accept_rows=name == "aiem-dc", onnx=False)
    assert ("may keep rows" in (out / "README.md").read_text(encoding="utf-8")) == (name == "aiem-dc")
    expected = json.loads((ROOT / "tests/formats" / version / "expected.json").read_text())[name]
    found = predict(out, unpacked("pictures", tmp_path / "pictures"), out=tmp_path / "out", report=False).slices
    assert dict(zip(found["image"], found["p_COVID"], strict=True)) == pytest.approx(expected, abs=1e-3)


def small_transformer():
    pixels = keras.Input((28, 28, 1))
    model = keras.Model(pixels, dinov2(keras.layers.Rescaling(1 / 255)(pixels), 16, 3, 2)[-1])
    model.set_weights([np.random.default_rng(0).normal(0, 0.3, one.shape) for one in model.get_weights()])
    model.trainable = False
    return keras.Sequential([model, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)])


def beside_its_pixels():
    base = backbone("tiny_a", 28, trained=0)
    both = keras.layers.Concatenate()([keras.layers.Flatten()(base.output), keras.layers.Dense(1)(base.input)[:, 0, 0]])
    return keras.Model(base.input, keras.layers.Dense(1, "sigmoid")(both))


@pytest.mark.parametrize("build", [small_transformer, beside_its_pixels])
def test_folds_share_their_frozen_part_in_stock_layers(build, tmp_path):
    model, pixels = build(), np.stack([picture(patient)[40:68, 30:58] for patient in range(3)])
    network, weights = Tracer(model).network()
    trained = {name: weights.pop(name) for name, layer in network.layers.items() if layer.trains}
    others = {name: [one * 0.5 for one in own] for name, own in trained.items()}
    folds = [portable.OneFold(network, weights, own) for own in (trained, others)]
    saved, listed = portable.save_member("mine", folds, tmp_path / "mine.keras", pixels)
    assert [layer.name for layer in saved.layers if layer.weights] == ["frozen_1", "fold_1", "fold_2"]

    found, own = in_plain_keras(tmp_path / "mine.keras", pixels, tmp_path)["mine"], model.predict(pixels[..., None])
    expected = own[:, 0] if own.shape[1] == 1 else keras.ops.softmax(own)[:, 1]
    np.testing.assert_allclose(found[:, 0, 1], expected, atol=1e-5)
    assert not np.allclose(found[:, 0], found[:, 1])
    assert portable.traced(saved, listed[1]).network()[0].parameters[1] == network.parameters[1]
    assert save_onnx(saved, tmp_path / "mine.onnx", pixels) == ""


def test_a_conversion_that_disagrees_is_left_out_and_said_to_be(finished, tmp_path, monkeypatch):
    monkeypatch.setattr("ctensemble.models.interchange.agree", lambda *_: False)
    out = export(finished, tmp_path)
    assert not list(out.rglob("*.onnx"))
    assert len(re.findall("no ONNX file: it gave other", (out / "README.md").read_text(encoding="utf-8"))) == 2


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (MeanVote(), []),
        (make_pipeline(StandardScaler(), LogisticRegression()), []),
        (RandomForestClassifier(5), []),
        (RandomForestClassifier(30, oob_score=True), ["RandomForestClassifier"]),
        (RankFusion(), ["RankFusion"]),
        (StackingClassifier([("near", KNeighborsClassifier(1))], cv=2), ["KNeighborsClassifier"]),
    ],
)
def test_rules_that_keep_rows_are_found_at_any_depth(rule, expected):
    X, y = np.random.default_rng(0).random((20, 2, 2)), np.arange(20) % 2
    rule.fit(X if isinstance(rule, MeanVote | RankFusion) else X[:, 0], y)
    assert sorted(set(keeping_rows(rule))) == expected
    assert list(keeping_rows(Tempered(make_pipeline(StandardScaler(), SVC())))) == ["SVC"]
