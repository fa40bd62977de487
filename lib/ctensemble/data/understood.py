"""What was made of a cohort's files, in a few lines. Guessing has limits, so the user gets to see the guesses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.sources.source import BY_FILE
from ctensemble.wording import counted

MOST_VISITS = 4  # more files than this with one beginning are a series of names, as in site1_001
LOOKALIKES = "its name begins like another's, but they count as two patients. If they are one, say so in a manifest"


def lookalikes(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Such as `p7_v1` and `p7_v2`. They are never merged: `site1_001` and `site1_002` look the same."""
    named, families = table[table["named_by"] == BY_FILE].drop_duplicates("patient"), defaultdict(list)
    for scan, patient in named[["scan", "patient"]].to_numpy():
        if found := re.match(r"(.*\d[^\W_]*)[ _.-]+[^/]+$", patient.rpartition("/")[2]):
            families[found[1]].append(scan)
    return [(scan, LOOKALIKES) for own in families.values() if 1 < len(own) <= MOST_VISITS for scan in own]


def tallied(items: pd.DataFrame, examples: int = 2) -> Iterator[str]:
    for reason, own in items.groupby("reason", sort=False)["item"]:
        yield f"{len(own):,} ({', '.join(own[:examples])}{', ...' * (len(own) > examples)}): {reason}"


def understood(cohort: Cohort, columns: Sequence[str]) -> str:
    table, scans = cohort.table, cohort.table.drop_duplicates("scan")
    classes = ", ".join(f"{label or 'unlabelled'} {count:,}" for label, count in table["label"].value_counts().items())
    known = table[table["patient"] != ""].groupby("named_by")["patient"].nunique()
    people = [f"{count:,} from {how}" for how, count in known.items()]
    people += [f"no id for {counted(missing, 'image')}"] if (missing := (table["patient"] == "").sum()) else []
    sizes = f"{counted(len(table), 'image')} of {counted(len(scans), 'scan')}"
    lines = [f"Read {cohort.name}: {sizes}. Classes: {classes}."]
    lines.append(f"Patients: {'; '.join(people)}.")
    if len(cohort.sources) > 1:
        sites = scans.groupby("source", sort=False)["site"].unique()
        lines.append("Sites: " + "; ".join(f"{', '.join(own)} in {source}" for source, own in sites.items()) + ".")
    if splits := table["split"][table["split"] != ""].value_counts().to_dict():
        lines.append(f"Given split: {', '.join(f'{name} {count:,}' for name, count in splits.items())}.")
    lines += [*filter(None, columns), *(f"Note on {line}." for line in tallied(cohort.notes))]
    return "\n  ".join([*lines, *(f"Left out {line}." for line in tallied(cohort.left_out))])
