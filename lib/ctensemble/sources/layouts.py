"""What a file's folders say of it, and refusing folders that cannot be the classes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ctensemble.errors import InputError
from ctensemble.readers.names import split_named, tidy
from ctensemble.sources.classes import is_control, spelling
from ctensemble.sources.source import Entry

CONTAINER = (
    r"(ct|chest|all|raw)?[ _-]*(images?|imgs?|pngs?|jpe?gs?|slices|scans|data|dicoms?|dcm|niftis?|nii|volumes|ct)"
)
NOT_CLASSES = r"(fold|split|cv|site|hospital|cent(er|re)|batch|part)([ _-]*\d+|[ _-]+\w+)"
MOST_NUMBERED, MOST_CLASSES = 6, 20  # folders of pictures; more than these are patients


class Place(NamedTuple):
    split: str
    label: str
    below: list[str]  # the folders under the class, without those that only say what they hold


def is_container(name: str) -> bool:
    return bool(re.fullmatch(CONTAINER, name.casefold()))


def place_of(folders: Sequence[str]) -> Place:
    """The split may lie above or below the class."""
    names, split = [re.sub(r"(?i)\.zip$", "", tidy(name)) for name in folders], ""
    for depth, name in enumerate(names[:2]):
        if split := split_named(name):
            del names[depth]
            break
    return Place(split, names[0] if names else "", [name for name in names[1:] if not is_container(name)])


def shared_containers(places: Iterable[Place]) -> set[str]:
    """A folder that is the only one in every class, under one name, is nobody's."""
    inside = defaultdict(set)
    for place in (place for place in places if place.below):
        inside[place.label].add(place.below[0])
    names = set().union(*inside.values())
    return names if len(inside) > 1 and len(names) == 1 and not re.search(r"\d", min(names)) else set()


def check_levels(root: Path, places: Sequence[Place]) -> None:
    tops, seconds = (
        {name for name in level if name}
        for level in zip(*((p.label, "".join(p.below[:1])) for p in places), strict=True)
    )
    classes_below = any(is_control(name, list(seconds)) for name in seconds if not name.isdigit()) and len(seconds) > 1
    named_so = tops and all(re.fullmatch(NOT_CLASSES, top.casefold()) for top in tops)
    if len(tops) > 1 and not any(is_control(top, list(tops)) for top in tops) and (named_so or classes_below):
        raise InputError(
            f"The folders in {root}, such as {min(tops)}, look like sites, folds or patients, and not like classes. "
            f"For sites, pass each as a source of its own: --data {root / min(tops)} --data ... For folds, pass one. "
            "For patients, write a manifest, or pass --labels."
        )
    trained = {spelling(place.label) for place in places if place.split == "train"}
    tested = {place.label for place in places if place.split in ("validation", "test")}
    if trained and (strangers := sorted(label for label in tested if label and spelling(label) not in trained)):
        raise InputError(
            f"In {root}, the class {', '.join(strangers)} is tested but not in the training split, which has "
            f"{', '.join(sorted({place.label for place in places if place.split == 'train'}))}. Name the folders alike."
        )


def check_not_patients(root: Path, entries: Sequence[Entry]) -> None:
    """The message names no folder, since those may be people's names."""
    people = defaultdict(set)
    for entry in entries:
        people[entry.label].add(entry.patient)
    if len(people) < 3 or any(is_control(label, list(people)) for label in people if not label.isdigit()):
        return
    numbered = len({re.sub(r"\d+", "", label) for label in people}) == 1
    alone = sum(len(own) == 1 and "" not in own for own in people.values())
    if alone > len(people) / 2 or len(people) > (MOST_NUMBERED if numbered else MOST_CLASSES):
        raise InputError(
            f"The {len(people)} folders in {root} look like one for each patient, and not like classes. Pass --labels "
            "with a sheet of patient and diagnosis. If they are classes, list the scans in a manifest."
        )
