"""An audit's findings in plain words, each with what to do."""

from collections.abc import Iterator

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.protocols import MAIN, LeakFree
from ctensemble.wording import counted

STRONG, FEWEST_SCANS = 0.3, 10  # Cramér's V, and how many scans it needs to mean anything


def patients(cohort: Cohort, mixed_labels: pd.DataFrame, split_leaks: pd.DataFrame) -> Iterator[str]:
    table = cohort.table
    if cohort.inferred:
        yield (
            f"There is no patient id for {counted(table['inferred'].sum(), 'image')}, so leak-free folds use inferred "
            "groups, from file order and likeness. These remove most of the leak, and cannot promise to remove all. "
            "Give the ids in a manifest if you can get them."
        )
    elif shared := table["patient"].duplicated(keep=False).mean():
        yield (
            f"{shared:.0%} of the images share their patient with another, so a random split of images would test on "
            "patients seen in training. Report the leak-free figure."
        )
    else:
        yield "No two images share a patient. If some should, mend the ids."
    if len(mixed_labels):
        yield (
            f"Slices have different labels in {counted(len(mixed_labels), 'patient')}; each such patient counts as "
            "positive. Check that these are slice labels, and not one id for two people."
        )
    if len(split_leaks):
        yield (
            f"The cohort's own split leaks, with {counted(len(split_leaks), 'group')} on both sides of it. With "
            "folds=given, the leak-free protocol keeps every test image and leaves their other images out. Use that "
            "or ordinary folds, and do not train on this split as it is."
        )


def duplicates(pairs: pd.DataFrame) -> Iterator[str]:
    if len(pairs):
        kinds = pairs["kind"].value_counts()
        yield (
            f"Duplicates: {kinds.get('exact', 0):,} exact and {kinds.get('near', 0):,} near. Patients who share one "
            "stay in the same fold. Look at the pairs in the audit, and remove the true copies."
        )
    if conflicts := (~pairs["same_label"]).sum():
        yield (
            f"There are conflicting labels in {counted(conflicts, 'duplicate pair')}: the same picture is in two "
            "classes. Mend the wrong label, or remove both."
        )


def confounders(table: pd.DataFrame, cohort: Cohort) -> Iterator[str]:
    for factor, strength in table.groupby("factor", sort=False)["Cramér's V"].first().items():
        if strength >= STRONG and cohort.table["scan"].nunique() >= FEWEST_SCANS:
            check = "Save all classes in one format" if factor == "format" else f"Check with -p subgroups {factor}"
            yield (
                f"The {factor} goes with the label (Cramér's V {strength:.2f}), so a model can learn it instead. "
                f"{check}, or add patients until each {factor} has every class."
            )


def shortcuts(scores: pd.DataFrame) -> Iterator[str]:
    auc = scores[(scores["metric"] == "auc") & (scores["experiment"] == MAIN) & (scores["protocol"] == LeakFree.name)]
    above = auc[auc["low"] > 0.5]
    for row in above.itertuples():
        yield (
            f"The baseline '{row.model}' reaches AUC {row.value:.2f} on unseen patients without judging disease. "
            "Hold a network to that, not to 0.5, and test it at another site."
        )
    if len(auc) and not len(above):
        yield "No shortcut baseline beats chance on unseen patients. Test at another site all the same."


def omissions(cohort: Cohort) -> Iterator[str]:
    for kind, table, step in (
        ("Note on scans", cohort.notes, "Check one of them against its source."),
        ("Left out", cohort.left_out, "Check in the table that nothing you need is among them."),
    ):
        for why, count in table["reason"].value_counts().items():
            yield f"{kind} ({count:,}): {why}. {step}"
