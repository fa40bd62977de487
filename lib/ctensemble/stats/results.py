"""Predictions with their metrics and a headline, whichever program made them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ctensemble.predictions import Predictions


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    info: dict[str, Any]  # with the `headline`: its protocol, experiment, model and level
    predictions: Predictions
    metrics: pd.DataFrame

    @property
    def model(self) -> str:
        return self.info["headline"]["model"]

    @property
    def level(self) -> str:
        return self.info["headline"]["level"]

    @property
    def protocol(self) -> str:
        """`leak-free`, unless the run has none."""
        return self.info["headline"]["protocol"]

    @cached_property
    def tested(self) -> Predictions:
        """Every model's test rows in the headline's protocol and experiment."""
        return self.predictions.tested(self.protocol, self.info["headline"]["experiment"])

    @cached_property
    def headline(self) -> Predictions:
        """The headline model's test rows, at its level."""
        return self.tested.select(model=self.model).at(self.level)

    @cached_property
    def _indexed(self) -> pd.DataFrame:
        return self.metrics.set_index(["protocol", "experiment", "model", "level", "metric"]).sort_index()

    def score(self, metric: str = "auc", **where: str) -> pd.Series:
        """`value`, `low`, `high` and `n`, for the headline unless `where` names another row."""
        wanted = self.info["headline"] | where | {"metric": metric}
        return self._indexed.loc[tuple(wanted[name] for name in self._indexed.index.names)]
