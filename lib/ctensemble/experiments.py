"""Experiments on parts of a cohort, and across its sites."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.errors import InputError
from ctensemble.protocols import COLUMNS, FOLD, ROLES, Plan, Protocol, restricted

Design = tuple[pd.Series, pd.Series]  # which rows of the cohort may train, and which may be tested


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
