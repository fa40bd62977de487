"""Stand-ins for patient ids and paths, since reports get passed around."""

import pandas as pd

from ctensemble.data.cohort import Cohort

KINDS = {
    "image": "image",
    "first": "image",
    "second": "image",
    "scan": "scan",
    "patient": "patient",
    "group": "patient",
    "item": "item",
}


class Pseudonyms:
    """Numbered in the cohort's order, so every page on one cohort agrees. Public data keeps its names."""

    def __init__(self, cohort: Cohort | None = None) -> None:
        self._names: dict[str, dict[str, str]] = {kind: {} for kind in KINDS.values()}
        self._active = cohort is not None and cohort.private
        if cohort is not None:
            self.hide(cohort.table[["image", "patient"]])

    def name(self, kind: str, real: str) -> str:
        names = self._names[kind]
        return names.setdefault(real, f"{kind}-{len(names) + 1:04}") if self._active else real

    def hide(self, table: pd.DataFrame) -> pd.DataFrame:
        columns = [column for column in table if column in KINDS]
        return table.assign(
            **{column: [self.name(KINDS[column], real) for real in table[column]] for column in columns}
        )

    @property
    def key(self) -> pd.DataFrame:
        rows = [(alias, real) for names in self._names.values() for real, alias in names.items()]
        return pd.DataFrame(rows, columns=["pseudonym", "stands for"])
