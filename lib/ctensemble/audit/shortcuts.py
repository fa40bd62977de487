"""Baselines that cannot see disease. What they score, a network can score without seeing it either."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from ctensemble.data.cohort import Cohort
from ctensemble.data.similarity import BLOCK
from ctensemble.predictions import Predictions, model_rows
from ctensemble.protocols import LeakFree
from ctensemble.stats.bootstrap import Bootstrap
from ctensemble.stats.results import Results
from ctensemble.training.folds import fold_rows

SIZE, BORDER, NEAREST = "size only", "border only", "nearest thumbnail"
TREES, MOST_IN_A_TREE, MOST_NEIGHBOURS = 100, 2000, 10_000  # the limits keep the time linear


def shortcut_baselines(cohort: Cohort, splits: pd.DataFrame) -> Predictions:
    """Forests on width and height, and on a 32 px thumbnail's outer two pixels; and the nearest thumbnail's label."""
    thumbnails, labels, classes = cohort.thumbnails, cohort.labels, len(cohort.classes)
    ring = np.pad(np.zeros(np.subtract(thumbnails.shape[1:], 4), bool), 2, constant_values=True)
    features = {SIZE: cohort.table[["width", "height"]].to_numpy(), BORDER: thumbnails[:, ring]}
    tables = []
    for rows in fold_rows(cohort, splits):
        is_test = (rows.held["role"] == "test").to_numpy()
        # They choose nothing, so validation rows that are not also test rows can train them.
        test, listed = rows.held_rows[is_test], rows.held[is_test]
        train = np.setdiff1d(np.concatenate([rows.train, rows.validation]), test)
        for name, values in features.items():
            if np.ptp(values, axis=0).any():
                forest = RandomForestClassifier(TREES, max_samples=min(len(train), MOST_IN_A_TREE), random_state=0)
                forest.set_params(n_jobs=-1 if len(train) > 500 else None).fit(values[train], labels[train])
                probabilities = forest.predict_proba(values[test])
            else:  # nothing to learn; each fold's own shares would differ, and fake a signal
                probabilities = np.tile(np.bincount(labels) / len(labels), (len(test), 1))
            tables.append(model_rows(listed, name, probabilities, cohort.classes))
        known = np.random.default_rng(0).permutation(train)[:MOST_NEIGHBOURS]
        nearest = labels[known][_nearest(thumbnails[known], thumbnails[test])]
        tables.append(model_rows(listed, NEAREST, np.eye(classes)[nearest], cohort.classes))
    return Predictions(pd.concat(tables, ignore_index=True), cohort.classes, cohort.positive)


def against_baselines(results: Results, baselines: Predictions | None) -> dict[str, Any] | None:
    """The headline's paired gain in AUC over the best of them, or over chance, on the test images that both have."""
    if baselines is None or results.protocol != LeakFree.name:
        return None
    ours, theirs = results.tested.select(model=results.model, repeat=1), baselines.tested(results.protocol)
    shared = sorted(set(ours.table["image"]) & set(theirs.table["image"]))
    if (ours := ours.select(image=shared)).at(results.level).table["label"].nunique() < len(ours.classes):
        return None
    bootstrap = Bootstrap(ours.table["group"])
    own = bootstrap.metrics(ours, results.level)["auc"]
    scores = {
        name: bootstrap.metrics(rows, results.level)["auc"] for name, rows in theirs.select(image=shared).by("model")
    }
    best = max(scores, key=lambda name: scores[name].values[0])
    if (auc := float(scores[best].values[0])) > 0.5:
        gain = np.array((own - scores[best]).interval())
    else:
        best, auc, gain = "chance", 0.5, np.array(own.interval()) - 0.5
    return {"model": best, "auc": auc, "gain": dict(zip(("value", "low", "high"), gain.tolist(), strict=True))}


def _nearest(known: np.ndarray, asked: np.ndarray) -> np.ndarray:
    known, asked = (pictures.reshape(len(pictures), -1).astype(np.float32) - 128 for pictures in (known, asked))
    lengths = (known**2).sum(1) / 2
    blocks = np.split(asked, range(BLOCK, len(asked), BLOCK))
    return np.concatenate([(block @ known.T - lengths).argmax(1) for block in blocks])
