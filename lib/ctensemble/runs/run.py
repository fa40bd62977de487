"""A run's results, in memory or from its folder."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.ensembles import Fusion
from ctensemble.errors import InputError
from ctensemble.predictions import Fold, Predictions
from ctensemble.runs.folder import FORMAT
from ctensemble.runs.format1 import OldLoader
from ctensemble.runs.models import Loader, Preparation
from ctensemble.runs.tables import read_csv
from ctensemble.storage.files import file_digest, read_json
from ctensemble.training.results import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    folder: Path
    info: dict[str, Any]  # run.json
    predictions: Predictions
    metrics: pd.DataFrame
    folds: pd.DataFrame
    preparation: Preparation
    seen: list[str]  # hashes of the slices that the headline trained or validated on
    cohort: Cohort | None = None  # as the headline saw it; a run from disk holds no pixels

    def __repr__(self) -> str:
        return f"Run({self.model}, {self.protocol} AUC {self.score()['value']:.3f}, {self.folder})"

    @property
    def splits(self) -> pd.DataFrame:
        return self.predictions.splits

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
        return self.info["members"]

    @property
    def rule(self) -> str:
        """The class of the headline's rule; empty for a single network."""
        return getattr(self.predictions.parts[self.headline_folds[0], self.model], "rule", "").partition("(")[0]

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
            return {part.name: (part, 1.0)}
        found: dict[str, tuple[Fit, float]] = {}
        for member, weight in part.weights.items():
            for name, (fit, share) in self.networks(fold, member).items():
                found[name] = fit, weight * share + found.get(name, (fit, 0))[1]
        return found

    def check_models(self) -> None:
        """Refuses now, before any work, if they are damaged or need code that is not trusted."""
        for name, expected in self.info.get("digests", {}).items():
            if not (self.folder / name).is_file() or file_digest(self.folder / name) != expected:
                raise InputError(f"{self.folder / name} is missing or damaged. Copy the run again, or run it again.")
        for part in *self.predictions.parts.values(), self.preparation.segmenter:
            if isinstance(part, Fit):
                part.network.code.objects()


def load_run(folder: str | Path, trust: bool = False) -> Run:
    """`trust=True` allows a layer or rule that came with the run to execute, once something needs it."""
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
        names, data, models = ("predictions", "splits", "metrics", "folds"), info["data"], folder / "models"
        table, splits, metrics, folds = (read_csv(folder / f"{name}.csv") for name in names)
        predictions, loader = (
            Predictions(table, tuple(data["classes"]), data["positive"], {}, splits),
            Loader(models, trust),
        )
        if info["format"] == 1:
            loader, info["members"] = OldLoader(models, predictions), info["settings"]["members"]
        predictions, seen = replace(predictions, parts=loader.parts()), read_json(models / "seen.json")
        return Run(folder, info, predictions, metrics, folds, loader.preparation(), seen)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The run in {folder} is incomplete or damaged: {error}") from error
