"""A run's results, in memory or from its folder."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ctensemble.calls import Aim, Decision
from ctensemble.clinical.questions import Questions
from ctensemble.data.cohort import Cohort
from ctensemble.dealing import FEWEST_TO_CHOOSE, groups_in_rarest_class
from ctensemble.ensembles import Fusion
from ctensemble.errors import InputError
from ctensemble.familiar.looks import Looks
from ctensemble.predictions import Fold, Predictions
from ctensemble.protocols import MAIN, as_published
from ctensemble.runs.folder import read_marker
from ctensemble.runs.format1 import OldLoader
from ctensemble.runs.models import Loader, Preparation
from ctensemble.runs.tables import read_csv
from ctensemble.stats.results import Results
from ctensemble.storage.files import file_digest, read_json
from ctensemble.training.results import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Run(Results):
    """`info` is `run.json`."""

    folder: Path
    folds: pd.DataFrame
    preparation: Preparation
    seen: list[str]  # keys of the slices that the headline trained or validated on
    hashes: list[str]  # their perceptual hashes
    looks: Looks | None  # what they look like; None before format 3
    decisions: dict[Fold, Decision]  # the headline's; empty where it calls the most probable class
    # A run from disk holds no pixels and no sheet.
    cohort: Cohort | None = None  # as the headline saw it
    questions: Questions = Questions()
    choosing: Predictions | None = None  # the headline's rows, with those that were cross-validated

    def __repr__(self) -> str:
        return f"Run({self.model}, {self.protocol} AUC {self.score()['value']:.3f}, {self.folder})"

    @property
    def splits(self) -> pd.DataFrame:
        return self.predictions.splits

    @property
    def members(self) -> list[str]:
        return self.info["members"]

    @property
    def rule(self) -> str:
        """The class of the headline's rule; empty for a single network."""
        return getattr(self.predictions.parts[self.headline_folds[0], self.model], "rule", "").partition("(")[0]

    @cached_property
    def headline_folds(self) -> list[Fold]:
        return [fold for fold, _ in self.tested.select(model=self.model).folds()]

    @cached_property
    def headline_splits(self) -> pd.DataFrame:
        return self.splits[(self.splits["protocol"] == self.protocol) & (self.splits["experiment"] == MAIN)]

    @cached_property
    def thin_folds(self) -> int:
        """How many leak-free ones had too few validation patients to choose on."""
        rows = self.predictions.select(protocol=self.protocol, experiment=MAIN, model=self.model, role="validation")
        counts = (groups_in_rarest_class(own.table, own.classes) for _, own in rows.folds())
        return sum(count < FEWEST_TO_CHOOSE for count in counts) * bool(self.decisions)

    @property
    def detects(self) -> bool:
        return self.predictions.detects(self.headline_folds[0], self.model)

    @property
    def diseases(self) -> list[int]:
        return self.predictions.diseases

    @property
    def aim(self) -> Aim:
        return Aim(**self.info.get("aim", {}))

    @property
    def cutoffs(self) -> dict[str, list[float] | None]:
        """For `image` and `patient`: the mean of the folds' own, as the model is the mean of the folds."""
        each = {level: [one.of(level).cutoffs for one in self.decisions.values()] for level in ("image", "patient")}
        each = {level: list(filter(None, own)) for level, own in each.items()}
        return {level: np.mean(own, axis=0).tolist() if own else None for level, own in each.items()}  # type: ignore[arg-type]

    @property
    def listed_decisions(self) -> list[dict]:
        return [{"fold": fold} | asdict(decision) for fold, decision in self.decisions.items()]

    @cached_property
    def known(self) -> tuple[pd.Series, list[str], list[str]] | None:
        """The ids, keys and hashes by which a training patient is recognised. An export has none."""
        return trained_rows(self.splits, self.protocol)["patient"], self.seen, self.hashes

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


def trained_rows(splits: pd.DataFrame, protocol: str) -> pd.DataFrame:
    return splits[(splits["protocol"] == protocol) & (splits["experiment"] == MAIN) & (splits["role"] != "test")]


def _decided(folder: Path, predictions: Predictions) -> Predictions:
    """From format 3 on, with its scans, its patients and its uncalibrated rows."""
    paths = {level: folder / f"{level}s.csv" for level in predictions.levels[1:]}
    raw = predictions
    if len(uncalibrated := read_csv(folder / "uncalibrated.csv")):
        as_they_were = raw.table[~raw.table["protocol"].isin(uncalibrated["protocol"].unique())]
        raw = replace(raw, table=pd.concat([uncalibrated, as_they_were])).extended([], {})
    pooled = {level: read_csv(path) for level, path in paths.items()}
    pooled = {level: rows[~rows["protocol"].map(as_published)] for level, rows in pooled.items()}
    return replace(predictions, pooled=pooled, raw=raw)


def load_run(folder: str | Path, trust: bool = False) -> Run:
    """`trust=True` allows a layer or rule that came with the run to execute, once something needs it."""
    folder = Path(folder).expanduser()
    if (folder / "export.json").is_file():
        raise InputError(f"{folder} is an exported model, which only `predict` takes. This needs the run's folder.")
    if not (folder / "run.json").is_file():
        inside = ", ".join(str(path.parent) for path in sorted(folder.glob("*/run.json")))
        raise InputError(
            f"{folder} is not a run folder: it has no run.json." + f" It holds the runs {inside}." * bool(inside)
        )
    try:
        info = read_marker(folder, "run.json")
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
        if info["format"] < 3:
            return Run(info, predictions, metrics, folder, folds, loader.preparation(), seen, [], None, {})
        kept = seen, read_json(models / "hashes.json"), Looks(**read_json(models / "looks.json"))
        decisions = loader.decisions()
        if info["format"] == 3 and data["positive"] is None:  # it pooled by the mean, whatever it named
            decisions = {fold: replace(one, pooling="mean") for fold, one in decisions.items()}
        return Run(info, _decided(folder, predictions), metrics, folder, folds, loader.preparation(), *kept, decisions)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The run in {folder} is incomplete or damaged: {error}") from error
