"""The table of predictions: everything after it is written once for all papers, and knows nothing of Keras."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctensemble.protocols import FOLD, MAIN
from ctensemble.sources.classes import patient_labels

IDENTITY = ["role", "image", "patient", "group", "label"]


class Fold(NamedTuple):
    protocol: str
    experiment: str
    repeat: int
    fold: int

    def seed(self, seed: int) -> int:
        """A seed of this fold's own."""
        return int(np.random.SeedSequence([seed, self.repeat, self.fold]).generate_state(1)[0])


@dataclass(frozen=True, eq=False)
class Predictions:
    """`table` is `predictions.csv`. `parts` holds what made each model's rows in each fold: a fit or a fusion."""

    table: pd.DataFrame
    classes: tuple[str, ...]
    positive: str | None
    parts: Mapping[tuple[Fold, str], Any] = field(default_factory=dict, repr=False)
    splits: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)  # `splits.csv`

    @property
    def columns(self) -> list[str]:
        return [f"p_{name}" for name in self.classes]

    @property
    def models(self) -> list[str]:
        return list(self.table["model"].unique())

    @property
    def protocols(self) -> list[str]:
        return list(self.table["protocol"].unique())

    def select(self, **wanted: Any) -> "Predictions":
        """The rows with these values; a list allows any of its values."""
        keep = np.ones(len(self.table), bool)
        for column, value in wanted.items():
            keep &= self.table[column].isin(value if isinstance(value, list | tuple) else [value]).to_numpy()
        return replace(self, table=self.table[keep])

    def tested(self, protocol: str, experiment: str = MAIN, **wanted: Any) -> "Predictions":
        return self.select(role="test", protocol=protocol, experiment=experiment, **wanted)

    def by(self, *columns: str) -> Iterator[tuple[Any, "Predictions"]]:
        for key, rows in self.table.groupby(list(columns) if columns[1:] else columns[0], sort=False):
            yield key, replace(self, table=rows)

    def folds(self) -> Iterator[tuple[Fold, "Predictions"]]:
        return ((Fold(*key), rows) for key, rows in self.by(*FOLD))

    @property
    def truth(self) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(self.table["label"])

    @property
    def probabilities(self) -> np.ndarray:
        return self.table[self.columns].to_numpy(float)

    def at(self, level: str) -> "Predictions":
        """As they are for `image`; for `patient`, the mean of each patient's slices in each repeat."""
        if level == "image":
            return self
        keys = [name for name in ("protocol", "experiment", "repeat", "role", "model", "patient") if name in self.table]
        grouped = self.table.groupby(keys, sort=False)
        rows = grouped[self.columns].mean().join(grouped[["group"]].first()).reset_index()
        rows["label"] = rows["patient"].map(patient_labels(self.table, self.positive))
        return replace(self, table=scored(rows, rows[self.columns].to_numpy(), self.classes))

    def stack(self, models: Sequence[str]) -> tuple["Predictions", np.ndarray]:
        """The first model's rows, and every model's probabilities for them as (row, model, class)."""
        by_model = dict(self.by("model"))
        first = by_model[models[0]]
        if any(not np.array_equal(by_model[model].table["image"], first.table["image"]) for model in models):
            raise ValueError("These models do not have the same rows in the same order.")
        return first, np.stack([by_model[model].probabilities for model in models], axis=1)

    def joined(self, other: "Predictions") -> "Predictions":
        splits = pd.concat([self.splits, other.splits]).drop_duplicates(ignore_index=True)
        return replace(self.extended([other.table], other.parts), splits=splits)

    def extended(self, tables: Sequence[pd.DataFrame], parts: Mapping[tuple[Fold, str], Any]) -> "Predictions":
        """With these rows added, in place of any that their models had in their experiments."""
        if not sum(map(len, tables)):
            return self
        new, keys = pd.concat(tables), ["experiment", "model"]
        stale = pd.MultiIndex.from_frame(self.table[keys]).isin(pd.MultiIndex.from_frame(new[keys]))
        table = pd.concat([self.table[~stale], new], ignore_index=True)
        return replace(self, table=table, parts={**self.parts, **parts})


def scored(rows: pd.DataFrame, probabilities: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """Rows with `predicted` and `p_<class>`, rounded as they are saved so that a loaded run scores the same."""
    probabilities = np.asarray(probabilities, float).round(8)
    columns = {f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)}
    return rows.assign(predicted=np.array(classes)[probabilities.argmax(1)], **columns)


def model_rows(rows: pd.DataFrame, model: str, probabilities: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    return scored(rows.assign(model=model)[[*FOLD, "role", "model", *IDENTITY[1:]]], probabilities, classes)
