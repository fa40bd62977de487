"""`metrics.csv` and `folds.csv`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ctensemble.predictions import Predictions
from ctensemble.protocols import FOLD
from ctensemble.stats.bootstrap import Bootstrap
from ctensemble.stats.metrics import by_class

COLUMNS = ["protocol", "experiment", "model", "level", "metric", "value", "low", "high", "n"]


def summarise(predictions: Predictions, levels: Sequence[str] = (), role: str = "test") -> pd.DataFrame:
    """Every metric with its interval, pooled over the test rows of all folds."""
    rows, levels = [], levels or predictions.levels
    for (protocol, experiment), tested in predictions.select(role=role).by("protocol", "experiment"):
        bootstrap = Bootstrap(tested.table["group"])
        for model, own in tested.by("model"):
            one_fold = len(own.table[["repeat", "fold"]].drop_duplicates()) == 1
            for level in levels:
                units = own.at(level)
                found, count = bootstrap.metrics(units, level), units.table[level].nunique()
                by_fold = found["auc"].values if one_fold else bootstrap.mean_fold_auc(own, level)
                found["mean_fold_auc"] = found["auc"]._replace(values=by_fold)
                rows += [(protocol, experiment, model, level, name, *found[name].interval(), count) for name in found]
    return pd.DataFrame(rows, columns=COLUMNS)


def per_fold(predictions: Predictions) -> pd.DataFrame:
    """Image-level metrics for each repeat, fold and class, each class against the rest."""
    rows = []
    for key, tested in predictions.select(role="test").by(*FOLD, "model"):
        truth = tested.truth
        values = by_class(truth, tested.probabilities, tested.calls, np.ones((len(truth), 1)))
        for index, label in enumerate(predictions.classes):
            own = {name: value[0, index] for name, value in values.items()}
            rows.append(
                dict(zip([*FOLD, "model"], key, strict=True)) | {"class": label, "n": (truth == index).sum()} | own
            )
    return pd.DataFrame(rows)
