"""The audit of a cohort: its tables."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import pandas as pd
from scipy.stats.contingency import association

from ctensemble.audit import findings
from ctensemble.audit.shortcuts import shortcut_baselines
from ctensemble.data.cohort import Cohort
from ctensemble.errors import InputError
from ctensemble.predictions import Predictions
from ctensemble.protocols import PROTOCOLS, LeakFree, Plan
from ctensemble.stats.summary import summarise

FACTORS = ("site", "format", "manufacturer", "kernel", "thickness")
MOST_SITES = 6  # compared with each other; the largest


@dataclass(frozen=True, eq=False)
class Audit:
    cohort: Cohort  # with its groups
    plan: Plan = Plan()
    across_sites: bool = False

    @cached_property
    def counts(self) -> pd.DataFrame:
        table, people = self.cohort.table, "inferred groups" if self.cohort.inferred else "patients"
        sizes = {"images": ("image", "size"), people: ("group" if self.cohort.inferred else "patient", "nunique")}
        return table.groupby(["site", "label"]).agg(**sizes).reset_index()

    @cached_property
    def formats(self) -> pd.DataFrame:
        def extent(values: pd.Series) -> str:
            return f"{values.min()} to {values.max()}, median {values.median():.0f}"

        grouped = self.cohort.table.groupby(["format", "label"])
        return grouped.agg(images=("image", "size"), width=("width", extent), height=("height", extent)).reset_index()

    @cached_property
    def duplicates(self) -> pd.DataFrame:
        pairs, facts = self.cohort.duplicates, self.cohort.table.set_index("image")
        first, second = (facts.loc[pairs[side]].reset_index() for side in ("first", "second"))
        return pairs.assign(
            same_patient=first["patient"] == second["patient"], same_label=first["label"] == second["label"]
        )

    @cached_property
    def mixed_labels(self) -> pd.DataFrame:
        """Patients whose slices carry more than one label."""
        return self._spanning("patient", "label")

    @cached_property
    def split_leaks(self) -> pd.DataFrame:
        """Groups on more than one side of the cohort's own split."""
        return self._spanning("group", "split")

    def _spanning(self, unit: str, column: str) -> pd.DataFrame:
        pairs = self.cohort.table[[unit, column]].drop_duplicates()
        pairs = pairs[pairs[column] != ""]
        pairs = pairs[pairs[unit].duplicated(keep=False)].sort_values(column)
        return pairs.groupby(unit)[column].agg(", ".join).reset_index()

    @cached_property
    def confounders(self) -> pd.DataFrame:
        """Scans by label for each value of each factor that varies, and how closely that factor follows the label."""
        scans, parts = self.cohort.table.drop_duplicates("scan"), []
        for factor in FACTORS:
            counts = pd.crosstab(scans[factor].replace("", "not given"), scans["label"])
            if min(counts.shape) > 1:
                front = pd.DataFrame({"factor": factor, "value": counts.index, "Cramér's V": association(counts)})
                parts.append(front.join(counts.add_prefix("scans: ").reset_index(drop=True)))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["factor", "value", "Cramér's V"])

    @cached_property
    def _splits(self) -> tuple[list[pd.DataFrame], list[str]]:
        """The splits that this cohort allows, and why it does not allow the others."""
        splits, obstacles = [], []
        sites = self.cohort.table["site"].value_counts().index[: MOST_SITES if self.across_sites else 0]
        try:
            splits += [protocol.split(self.cohort, self.plan) for protocol in PROTOCOLS["both"]]
        except InputError as error:
            obstacles.append(f"No shortcut baselines. {error}")
        for home, away in permutations(sites, 2):
            try:
                splits.append(LeakFree().across_sites(self.cohort, self.plan, home, away))
            except InputError as error:
                obstacles.append(f"No test from {home} to {away}. {error}")
        return splits, obstacles

    @cached_property
    def baselines(self) -> Predictions | None:
        return shortcut_baselines(self.cohort, pd.concat(splits)) if (splits := self._splits[0]) else None

    @cached_property
    def shortcuts(self) -> pd.DataFrame:
        """The baselines' image-level scores, laid out like `metrics.csv`."""
        if self.baselines is None:
            return pd.DataFrame(columns=["protocol", "experiment", "model", "level", "metric", "value", "low", "high"])
        metrics = summarise(self.baselines, levels=["image"])
        return metrics[metrics["metric"].isin(["accuracy", "auc"])]

    @property
    def findings(self) -> list[str]:
        """Each ends with what to do."""
        return [
            *findings.patients(self.cohort, self.mixed_labels, self.split_leaks),
            *findings.duplicates(self.duplicates),
            *findings.confounders(self.confounders, self.cohort),
            *findings.shortcuts(self.shortcuts),
            *(f"{obstacle} Add patients, if you need that test." for obstacle in self._splits[1]),
            *findings.omissions(self.cohort),
        ]
