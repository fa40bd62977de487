"""Experiments on parts of a cohort, and across its sites."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations

import pandas as pd

from ctensemble.data.classes import is_control
from ctensemble.data.cohort import Cohort
from ctensemble.errors import InputError
from ctensemble.protocols import COLUMNS, FOLD, ROLES, Plan, Protocol, restricted

Design = tuple[pd.Series, pd.Series]  # which rows of the cohort may train, and which may be tested


def control_class(cohort: Cohort) -> str | None:
    if cohort.positive:
        return next(name for name in cohort.classes if name != cohort.positive)
    controls = [name for name in cohort.classes if is_control(name, cohort.classes)]
    return controls[0] if len(controls) == 1 else None


def evened(cohort: Cohort, design: Design) -> Design:
    """The design with only as many of the one-sided copies as bring their class up to the largest other."""
    table = cohort.table
    counts = table["label"][design[0] & ~table["one_sided"]].value_counts()
    short = table["label"][table["one_sided"]].unique()
    factor = round(counts.max() / counts[short[0]]) if len(short) and short[0] in counts else 1
    kept = table["copy"] < factor * (table["copy"][~table["one_sided"]].max() + 1)
    return design[0] & kept, design[1] & kept


def designed(splits: pd.DataFrame, cohort: Cohort, designs: Mapping[str, Design], remarks: list[str]) -> pd.DataFrame:
    """The splits of each design. One that leaves a role without a class is not run, and `remarks` says so."""
    kept = []
    for name, (train, test) in designs.items():
        own = restricted(splits, cohort, name, train, test)
        labels = own.assign(label=cohort.labels[cohort.rows(own["image"])]).drop_duplicates([*FOLD, "role", "label"])
        if len(labels) == len(splits.drop_duplicates(FOLD)) * len(ROLES) * len(cohort.classes):
            kept.append(own)
        else:
            remarks.append(f"{name} is not possible: these sites have too few patients of a class for it.")
    return _joined(kept)


def site_to_site(protocols: Sequence[Protocol], cohort: Cohort, plan: Plan, remarks: list[str]) -> pd.DataFrame:
    """Train on one whole site and test on the other, for the first two sites, both ways."""
    kept = []
    for home, away in permutations(cohort.sites[:2], 2):
        try:
            kept += [protocol.across_sites(cohort, plan, home, away) for protocol in protocols]
        except InputError as error:
            remarks.append(f"{home}-to-{away} is not possible. {error}")
    return _joined(kept)


def _joined(splits: Iterable[pd.DataFrame]) -> pd.DataFrame:
    empty = pd.DataFrame(columns=COLUMNS).astype(str).astype({"repeat": int, "fold": int})
    return pd.concat([empty, *splits], ignore_index=True)
