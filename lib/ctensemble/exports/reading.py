"""An export, opened as a run that has no rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from ctensemble.errors import InputError
from ctensemble.familiar.looks import Looks
from ctensemble.models.network import Network
from ctensemble.models.portable import load_member, traced
from ctensemble.models.weights import Weights
from ctensemble.predictions import Fold, Predictions
from ctensemble.runs.folder import read_marker
from ctensemble.runs.models import Loader
from ctensemble.runs.run import Run
from ctensemble.runs.tables import read_csv
from ctensemble.storage.files import read_json
from ctensemble.training.results import Base, Fit


@dataclass(frozen=True, eq=False, repr=False)
class Export(Run):
    @cached_property
    def headline_folds(self) -> list[Fold]:
        return [fold for fold, model in self.predictions.parts if model == self.model]

    @cached_property
    def known(self) -> None:
        return None


class KerasBase(Base):
    """The folds of one file that share a frozen part. A fit's path is the file's, and then its fold's name."""

    def __init__(self, file: Path, model: Callable[[], Any], first: dict[str, Any]) -> None:
        self.frozen, self._model, self._first = file, model, first

    @cached_property
    def _traced(self) -> tuple[Network, Weights]:
        return traced(self._model(), self._first).network()

    @property
    def network(self) -> Network:
        return self._traced[0]

    def load(self, path: Path | None) -> Weights:
        network, weights = self._traced
        if path is None or path == self.frozen:
            return {name: own for name, own in weights.items() if not network.layers[name].trains}
        layers = self._layers(path.name)
        return {name: layers[name].get_weights() for name in weights if network.layers[name].trains}

    @cached_property
    def _layers(self) -> Callable[[str], dict[str, Any]]:
        return cache(lambda fold: traced(self._model(), self._first | {"trained": fold}).layers)


class KerasLoader(Loader):
    def __init__(self, folder: Path, trust: bool) -> None:
        super().__init__(folder, trust)
        self._model = cache(load_member)

    def part(self, saved: dict[str, Any]) -> Any:
        if "fusion" in saved:
            return super().part(saved)
        file = self.folder / saved["file"]
        base = KerasBase(file, partial(self._model, file, self.code(saved)), saved)
        shared = self.bases.setdefault(f"{file} {saved['base']}", base)
        return Fit(saved["name"], shared, file / saved["trained"], {}, [], 0, 0.0, saved["head"])


def load_export(folder: Path, trust: bool = False) -> Export:
    try:
        info, loader = read_marker(folder, "export.json"), KerasLoader(folder / "models", trust)
        if not info["finished"]:
            raise InputError(f"The export in {folder} did not finish. Export the run again.")
        none, data, looks = pd.DataFrame(), info["data"], read_json(folder / "models/looks.json")
        predictions = Predictions(none, tuple(data["classes"]), data["positive"], loader.parts())
        kept: tuple = loader.preparation(), [], [], looks and Looks(**looks), loader.decisions()
        return Export(info, predictions, read_csv(folder / "metrics.csv"), folder, none, *kept)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The export in {folder} is incomplete or damaged: {error}") from error
