"""The headline's scores in each subgroup."""

from dataclasses import replace

import pandas as pd

from ctensemble.clinical.questions import Questions, at_level, banded
from ctensemble.stats.bootstrap import Bootstrap
from ctensemble.stats.results import Results


def subgroup_scores(results: Results, questions: Questions) -> pd.DataFrame:
    """A row for each subgroup and metric, at the thresholds that everyone shares."""
    units, level, rows = results.headline, results.level, []
    bootstrap = Bootstrap(units.table["group"])
    for name, column in questions.subgroups.items():
        for value, own in units.table.groupby(banded(at_level(column, results.tested.table, units)), observed=True):
            people = own.drop_duplicates(level)
            counts = {"n": len(people), "positive": int((people["label"] == units.positive).sum())}
            for metric, estimate in bootstrap.metrics(replace(units, table=own), level).items():
                scores = dict(zip(("value", "low", "high"), estimate.interval(), strict=True))
                rows.append({"column": name, "subgroup": value, "metric": metric} | scores | counts)
    return pd.DataFrame(rows)
