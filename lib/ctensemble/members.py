"""Ready-made members, from a recipe's settings."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

from ctensemble.errors import unknown
from ctensemble.models import stock
from ctensemble.models.backbones import weight_file
from ctensemble.recipe import SCHEDULE, Recipe
from ctensemble.training.member import Member, Schedule

HEAD = list(inspect.signature(stock.classifier).parameters)[2:]


def fine_tuned(name: str, recipe: Recipe, **changes: Any) -> Member:
    """A backbone with a head. Any argument of `stock.classifier` or of `Schedule` may be a recipe key, or a change."""
    for key in changes.keys() - {*HEAD, *SCHEDULE}:
        raise unknown("setting for `fine_tuned`:", key, [*HEAD, *SCHEDULE])
    weight_file(name)  # a file that cannot be had stops the run before any training
    head = {key: getattr(recipe.of(name), key) for key in HEAD if key in recipe.values}
    head |= {key: changes.pop(key) for key in HEAD if key in changes}
    return Member(name, partial(stock.classifier, name, **head), replace(recipe.schedule, **changes))


def lung_segmenter(recipe: Recipe) -> Member:
    build = partial(stock.unet, recipe.segmenter, size=recipe.segmenter_size, widths=recipe.segmenter_widths)
    schedule = Schedule(
        "adam", recipe.segmenter_epochs, 8, recipe.segmenter_learning_rate, decay="cosine", seed=recipe.seed
    )
    return Member("segmenter", build, schedule)
