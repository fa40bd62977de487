"""A smaller cohort, for a budget."""

import numpy as np

from ctensemble.data.cohort import Cohort

FEWEST_GROUPS = 12


def sampled(cohort: Cohort, images: int, seed: int) -> Cohort:
    """Whole patients, drawn at random, up to about `images` of each class at each site. 0 keeps everyone."""
    if not images:
        return cohort
    table, random, kept = cohort.table, np.random.default_rng(seed), []
    for _, rows in table.groupby(["site", "label"]):
        sizes = rows["patient"].value_counts(sort=False).sample(frac=1, random_state=random)
        kept += list(sizes.index[(sizes.cumsum() - sizes < images) | (np.arange(len(sizes)) < FEWEST_GROUPS)])
    table, pairs = table[table["patient"].isin(kept)], cohort.duplicates
    both = pairs["first"].isin(table["image"]) & pairs["second"].isin(table["image"])
    absent = dict.fromkeys(sorted(set(cohort.table["patient"]) - set(kept)), "not drawn for the sample")
    return cohort.with_table(table, duplicates=pairs[both].reset_index(drop=True), absent={**cohort.absent, **absent})
