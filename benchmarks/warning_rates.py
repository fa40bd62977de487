"""The share of pictures that `predict` warns of: `warning_rates.py COHORT FOLDER...`, with strange pictures in each."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from ctensemble import Plan, load_cohort, split
from ctensemble.data.groups import with_groups
from ctensemble.data.load import assemble
from ctensemble.familiar.looks import learn_looks, warnings_for
from ctensemble.sources.folders import unsorted

HOLDOUTS = 5

if __name__ == "__main__":
    home, rows = with_groups(load_cohort(sys.argv[1])), []
    strange = {Path(one).name: assemble([unsorted(Path(one))], home.reading, asked=True) for one in sys.argv[2:]}
    for seed in range(HOLDOUTS):
        roles = dict(list(split(home, Plan(1, seed, holdout=0.3)).groupby("role")["image"]))
        looks = learn_looks(home, home.rows([*roles["train"], *roles["validation"]]), roles["validation"])
        unseen = home.with_table(home.table.iloc[home.rows(roles["test"])])
        for name, cohort in ({"unseen, from home": unseen} | strange).items():
            warnings, batch = warnings_for(cohort, looks)
            rows.append((name, len(warnings), np.mean(warnings != ""), bool(batch)))
    table = pd.DataFrame(rows, columns=["pictures", "n", "warned", "batch named"]).groupby("pictures", sort=False)
    print(table.mean().assign(most=table["warned"].max()).round(3).to_string())
