"""From a recipe's settings to members that can be trained."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ctensemble.ensembles import RULES
from ctensemble.ensembles.base import Ensemble
from ctensemble.errors import unknown
from ctensemble.models.networks import Classifier, Recurrent, UNet
from ctensemble.models.weights import weight_file
from ctensemble.recipe import Recipe
from ctensemble.search import Choice, Integer, Real, Space
from ctensemble.training.job import Member, Schedule


def _taken(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    names = {field.name for field in fields(kind)}
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in settings.items() if name in names
    }


def fine_tuned(name: str, recipe: Recipe, **changes: Any) -> Member:
    """A backbone with the recipe's head and schedule: any field of `Classifier` or `Schedule` may be a recipe key."""
    settings = recipe.of(name) | changes
    network = Classifier(name, settings["image_size"], **_taken(Classifier, settings))
    weight_file(name)  # a file that cannot be had stops the run before any training
    return Member(name, network, Schedule(**_taken(Schedule, settings)), recipe.seed)


def fusion_rule(recipe: Recipe) -> Ensemble:
    if recipe.fusion not in RULES:
        raise unknown("`fusion`", recipe.fusion, RULES)
    return RULES[recipe.fusion]()


def lung_segmenter(recipe: Recipe) -> Member:
    network = UNet(recipe.segmenter, recipe.segmenter_size, tuple(recipe.segmenter_widths))
    schedule = Schedule("adam", recipe.segmenter_epochs, 8, recipe.segmenter_learning_rate, decay="cosine")
    return Member("segmenter", network, schedule, recipe.seed)


def recurrent(point: Mapping[str, Any], recipe: Recipe) -> Member:
    """The recipe's recurrent networks at one point of `recurrent_space`."""
    network = Recurrent(tuple(recipe.members), recipe.image_size, point["time_steps"], point["layers"], recipe.units)
    return Member("recurrent", network, Schedule(**_taken(Schedule, point)), recipe.seed)


def recurrent_space(recipe: Recipe) -> Space:
    """The recipe gives each range as its two ends, or as one value that is then fixed."""
    for steps in recipe.time_steps:
        Recurrent(tuple(recipe.members), recipe.image_size, steps, 1, recipe.units)  # refuses what cannot be built

    def ends(name: str) -> tuple[Any, Any]:
        return min(recipe.values[name]), max(recipe.values[name])

    return {
        "batch_size": Choice(recipe.batch_size),
        "time_steps": Choice(recipe.time_steps),
        "layers": Integer(*ends("layers")),
        "learning_rate": Real(*ends("learning_rate"), log=True),
        "weight_decay": Real(*ends("weight_decay"), log=min(recipe.weight_decay) > 0),
        "epochs": Integer(*ends("epochs")),
    }
