"""A paper's settings: its `paper` preset, then the chosen preset, then the user's parameters."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ctensemble.data.selection import LUNG_WINDOW, MAX_SLICES
from ctensemble.errors import InputError, unknown
from ctensemble.library import paper_folder
from ctensemble.parameters import like

PRESETS = ("demo", "quick", "paper")
SHARED: dict[str, Any] = {
    "folds": 5,
    "repeats": 1,
    "holdout": 0.2,
    "validation": 0.15,
    "seed": 0,
    "split_seed": 0,
    "window": [float(value) for value in LUNG_WINDOW],
    "max_slices": MAX_SLICES,
}


@dataclass(frozen=True)
class Recipe:
    """Settings read as attributes: `recipe.epochs`."""

    values: dict[str, Any]
    paper: dict[str, Any]
    about: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("values", {}):
            raise AttributeError(f"The recipe has no setting '{name}'.")
        return self.values[name]

    def of(self, member: str) -> dict[str, Any]:
        """The settings, with those that differ by member resolved for this one."""
        return {k: v.get(member, v["default"]) if isinstance(v, dict) else v for k, v in self.values.items()}

    @property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """What differs from the `paper` preset: its value there, and here."""
        return {name: (self.paper[name], value) for name, value in self.values.items() if value != self.paper[name]}


def load_recipe(name: str, preset: str = "paper", given: Mapping[str, Any] | None = None, data: str = "") -> Recipe:
    """A table such as `["quick on covid-ct"]` applies to that public set alone."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    path = paper_folder(name) / "recipe.toml"
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from error
    paper = SHARED | tables["paper"] | tables.get(f"paper on {data}", {})
    changed = tables.get(preset, {}) | tables.get(f"{preset} on {data}", {}) | dict(given or {})
    for key in set(changed) - set(paper):
        raise unknown(f"setting in {path}:", key, paper)
    return Recipe(paper | {key: like(key, value, paper[key]) for key, value in changed.items()}, paper, tables["about"])
