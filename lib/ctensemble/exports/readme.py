"""An export's README: how to use its files with this package, and without."""

from collections.abc import Iterator
from typing import Any

from ctensemble.report.manuscript.card import as_markdown
from ctensemble.report.manuscript.methods import preprocessing
from ctensemble.runs.run import Run
from ctensemble.wording import joined

USE = """
## Use

```sh
ctensemble predict THIS_FOLDER SCANS
```

```python
import keras

outputs = keras.saving.load_model("models/{file}").predict(pixels)  # (n, {px}, {px}, 1), grey from 0 to 255
```
"""
CALLS = [
    "In each fold, the rule in models/parts.json joins the networks' outputs. A MeanVote is their mean by its weights; "
    "any other is the scikit-learn estimator in its skops file.",
    "models/decisions.json has each fold's calibration: the softmax of slope × log(p) + biases, first for a slice. "
    "A patient's slices are then pooled, and calibrated again. An empty list means a plain mean, with no calibration.",
    "The folds' probabilities are averaged, and compared with the mean of their cutoffs.",
]


def readme(run: Run, info: dict[str, Any], has_code: bool) -> str:
    rows = info["rules_with_rows"]
    contents = [
        "The model alone, with no id, path, prediction or slice hash of any patient. model-card.md describes it.",
        "It cannot recognise its training patients, so scores from it are never called external.",
        *([f"Its rule has {joined(rows)}, which may keep rows of the training data."] if rows else []),
        *["It has code of its maker's own in models/, which predict runs only with --trust."] * has_code,
    ]
    steps = [
        "Slices are axial, with the front at the top and the patient's left on the right.",
        *preprocessing(run),
        "Resizing is Pillow's bilinear one, with antialiasing. Each network scales the pixels itself.",
        "models/preprocessing.json has these settings.",
    ]
    if run.preparation.segmenter:
        steps.append(
            "Lung is where the segmenter's second class is the likelier, with holes filled and specks dropped."
        )
    sections = {"Contents": contents, "Preprocessing": steps, "Networks": list(_networks(run, info))}
    file, first = next(iter(info["networks"].items()))
    text = as_markdown(f"{run.model}, exported", sections | {"From the networks to a call": CALLS})
    return text + USE.format(file=file, px=first["px"])


def _networks(run: Run, info: dict[str, Any]) -> Iterator[str]:
    classes = joined(run.predictions.classes)
    yield f"Outputs are shaped (picture, fold, ...). Probabilities are for {classes}, in that order."
    for file, facts in info["networks"].items():
        outputs = joined(f"{name} {tuple(shape)}" for name, shape in facts["outputs"].items())
        onnx = f"There is no ONNX file: {facts['no_onnx']}." if facts["no_onnx"] else "The ONNX file beside it agrees."
        yield f"models/{file} takes {facts['px']} px, and gives {outputs}. {onnx}"
