"""A run's results, in memory or from its folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.data.preprocess import Preprocessing
from ctensemble.data.store import Reading
from ctensemble.ensembles import Fusion
from ctensemble.errors import InputError
from ctensemble.files import read_json
from ctensemble.predictions import Fold, Predictions
from ctensemble.runs.folder import FORMAT
from ctensemble.runs.models import load_fit, load_parts
from ctensemble.runs.tables import read_csv
from ctensemble.training.results import Fit


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    info: dict[str, Any]  # run.json
    splits: pd.DataFrame
    predictions: Predictions
    metrics: pd.DataFrame
    folds: pd.DataFrame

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

    @property
    def members(self) -> list[str]:
        return self.info["settings"]["members"]

    @cached_property
    def tested(self) -> Predictions:
        """Every model's test rows in the headline's protocol and experiment."""
        return self.predictions.tested(self.protocol, self.info["headline"]["experiment"])

    @cached_property
    def headline_folds(self) -> list[Fold]:
        return [fold for fold, _ in self.tested.select(model=self.model).folds()]

    @cached_property
    def _indexed(self) -> pd.DataFrame:
        return self.metrics.set_index(["protocol", "experiment", "model", "level", "metric"]).sort_index()

    def score(self, metric: str = "auc", **where: str) -> pd.Series:
        """`value`, `low`, `high` and `n`, for the headline unless `where` names another row."""
        wanted = self.info["headline"] | where | {"metric": metric}
        return self._indexed.loc[tuple(wanted[name] for name in self._indexed.index.names)]

    def networks(self, fold: Fold, model: str | None = None) -> dict[str, tuple[Fit, float]]:
        """The fits behind a model in one fold, each with its say."""
        part = self.predictions.parts[fold, model or self.model]
        if not isinstance(part, Fusion):
            return {part.member.name: (part, 1.0)}
        return {
            name: (fit, weight * share)
            for member, weight in part.weights.items()
            for name, (fit, share) in self.networks(fold, member).items()
        }

    @cached_property
    def _preparation(self) -> dict[str, Any]:
        return read_json(self.folder / "models" / "preprocessing.json")

    @property
    def reading(self) -> Reading:
        return Reading(tuple(self._preparation["reading"]["window"]), self._preparation["reading"]["max_slices"])

    def prepare(self, cohort: Cohort) -> Cohort:
        """The cohort with exactly the preprocessing that this run trained on."""
        from ctensemble.segmentation.lungs import segmented

        if saved := self._preparation["segmenter"]:
            cohort = segmented(cohort, load_fit(saved, self.folder / "models"))
        return cohort.with_table(cohort.table, preprocessing=Preprocessing(**self._preparation["preprocessing"]))


def load_run(folder: str | Path) -> Run:
    folder = Path(folder).expanduser()
    if not (folder / "run.json").is_file():
        inside = ", ".join(str(path.parent) for path in sorted(folder.glob("*/run.json")))
        raise InputError(
            f"{folder} is not a run folder: it has no run.json." + f" It holds the runs {inside}." * bool(inside)
        )
    try:
        info = read_json(folder / "run.json")
        if info["format"] > FORMAT:
            raise InputError(f"{folder} has format {info['format']}, from a newer ctensemble. Upgrade to open it.")
        if not info["finished"]:
            raise InputError(f"The run in {folder} did not finish. Give the same command again to resume it.")
        table, *others = (read_csv(folder / f"{name}.csv") for name in ("predictions", "splits", "metrics", "folds"))
        parts = load_parts(read_json(folder / "models" / "parts.json"), folder / "models")
        predictions = Predictions(table, tuple(info["data"]["classes"]), info["data"]["positive"], parts)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The run in {folder} is incomplete or damaged: {error}") from error
    return Run(folder, info, others[0], predictions, *others[1:])
