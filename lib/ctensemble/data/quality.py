"""Quality control: setting aside slices that cannot show a lung. It never looks at a label."""

import numpy as np
import pandas as pd

from ctensemble.data.cohort import Cohort

SMALLEST_SIDE, WIDEST, LEAST_CONTRAST = 32, 3.0, 3.0


def quality_control(cohort: Cohort) -> tuple[Cohort, pd.DataFrame]:
    """The slices that pass, and a table of those that do not."""
    table, sides = cohort.table, cohort.table[["width", "height"]]
    faults = {
        f"under {SMALLEST_SIDE} px": sides.min(axis=1) < SMALLEST_SIDE,
        "too long and thin for an axial slice": sides.max(axis=1) > WIDEST * sides.min(axis=1),
        "blank": cohort.thumbnails.std((1, 2)) < LEAST_CONTRAST,
    }
    reason = np.select(list(faults.values()), list(faults), "")
    return cohort.with_table(table[reason == ""]), table[["image"]].assign(reason=reason)[reason != ""]
