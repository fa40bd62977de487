"""Who was included and who was left out, and what the included are like."""

import re
from collections.abc import Iterator

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.figures.flow import Step
from ctensemble.runs.run import Run
from ctensemble.sources.classes import one_spelling, patient_labels
from ctensemble.sources.labels import UNMATCHED
from ctensemble.sources.sheets import MISSING
from ctensemble.wording import counted

MOST_VALUES = 8
NOT_GIVEN = "not given"
CHARACTERISTICS = {  # the headings that may hold each, in a sheet and then among the scans' own tags
    "Age, years": r"(patient.?)?age[ _(]*(years?|yrs?|y|group|band)?\)?",
    "Sex": r"(patient.?)?(sex|gender)",
    "Site": "site",
    "Scanner": "scanner|manufacturer",
    "Kernel": "kernel",
    "Slice thickness, mm": "(slice.?)?thickness",
}


def analysed(run: Run, cohort: Cohort) -> pd.DataFrame:
    """The slices, with the `unit` that a journal counts: the patient, or the scan where patients are a guess."""
    table = cohort.table[cohort.table["image"].isin(run.headline_splits["image"])]
    return table.assign(unit=table["scan" if cohort.inferred else "patient"])


def _reasons(heading: str, reasons: pd.Series) -> list[str]:
    counts = reasons.str.replace(r"\. .*", "", regex=True).value_counts()  # without the advice
    lines = [f"• {count:,}: {why}" for why, count in counts.items()]
    return [f"{heading}: {len(reasons):,}", *lines] if lines else []


def flow_of(run: Run, cohort: Cohort) -> list[Step]:
    table, used, noun = cohort.table, analysed(run, cohort), "scan" if cohort.inferred else "patient"
    read, absent = table[noun].nunique(), pd.Series(cohort.absent, dtype=str)
    files = cohort.left_out["reason"][cohort.left_out["reason"] != UNMATCHED]
    left_out = _reasons(f"Patients{' or inferred groups' * cohort.inferred} left out", absent)
    left_out += _reasons(f"Scans and files not used{', theirs included' * bool(left_out)}", files)
    found = "All that was found" if cohort.inferred else f"Found: {counted(read + len(absent), noun)}"
    steps = [Step([found], [])] * bool(left_out)
    steps.append(Step([f"Included: {counted(read, noun)}, {counted(len(table), 'slice')}"], left_out))

    labels = patient_labels(used.assign(patient=used["unit"]), cohort.positive).value_counts().sort_index()
    by_class = [f"• {name}: {count:,}" for name, count in labels.items()]
    if lost := len(table) - len(used):
        why = "leaking across the given split, or " * (run.info["settings"].get("folds") == "given")
        aside = f"Set aside: {counted(lost, 'slice')}, and with them {counted(read - labels.sum(), noun)}"
        heading = f"Analysed: {counted(labels.sum(), noun)}, {counted(len(used), 'slice')}"
        steps.append(Step([heading], [aside, f"• for {why}failing a check of the notebook's"]))
    steps[-1].lines.extend(by_class)

    rows = run.headline_splits.merge(used[["image", "unit"]])
    sizes = rows.groupby(["role", "repeat", "fold"])["unit"].nunique().groupby("role").agg(["min", "max"])
    parts = [
        f"• {role}: {low:,}{f' to {high:,}' * (low < high)}"
        for role, (low, high) in sizes.reindex(["train", "validation", "test"]).dropna().astype(int).iterrows()
    ]
    folds = len(run.headline_folds)
    heading = f"{noun.title()}s in {f'each of {folds} folds' if folds > 1 else 'the one split'} ({run.protocol})"
    return [*steps, Step([heading, *parts], [])]


def characteristics(run: Run, cohort: Cohort) -> pd.DataFrame:
    """A column for everyone, and one for each class. Someone whose scans differ counts under `several`."""
    used = analysed(run, cohort)
    labels, facts = patient_labels(used.assign(patient=used["unit"]), cohort.positive), cohort.facts.loc[used["image"]]
    groups = {"all": labels.index} | {f"class {name}": labels.index[labels == name] for name in cohort.classes}
    counts = {"Patients": "patient"} if not cohort.inferred else {"Inferred groups": "group"}
    rows = [
        [name, "", *(f"{used[column][used['unit'].isin(own)].nunique():,}" for own in groups.values())]
        for name, column in (counts | {"Scans": "scan", "Slices": "image"}).items()
    ]
    for name, pattern in CHARACTERISTICS.items():
        heading = next((one for one in facts if re.fullmatch(pattern, one, re.IGNORECASE)), None)
        cells = facts[heading].astype(str).str.strip() if heading else pd.Series("", facts.index)
        cells = cells.mask(cells.str.casefold().isin(["", "-", "unknown", *MISSING["label"]])).set_axis(used["unit"])
        rows += [[name, *row] for row in (_ages if name.startswith("Age") else _shares)(cells, groups)]
    table = pd.DataFrame(rows, columns=["characteristic", "value", *groups])
    return table.assign(characteristic=table["characteristic"].mask(table["characteristic"].duplicated(), ""))


def _ages(cells: pd.Series, groups: dict[str, pd.Index]) -> Iterator[list[str]]:
    """Ages that are not all numbers of years, such as bands, are counted as they are written."""
    years = cells.str.extract(r"(?i)^(\d+(?:[.,]\d+)?) ?(?:y[a-z]*)?$")[0].str.replace(",", ".").astype(float)
    if years.isna().all() or years.count() < cells.count() / 2:
        yield from _shares(cells, groups)
        return
    ages = years.groupby(level=0).min()
    quartiles = (ages[own].quantile([0.5, 0.25, 0.75]).dropna().tolist() for own in groups.values())
    yield ["median (quartiles)", *("{:.0f} ({:.0f} to {:.0f})".format(*own) if own else "" for own in quartiles)]
    if ages.isna().any():
        yield ["not given as a number", *(_share(ages[own].isna()) for own in groups.values())]


def _shares(cells: pd.Series, groups: dict[str, pd.Index]) -> Iterator[list[str]]:
    grouped = cells.map(one_spelling(cells.dropna())).groupby(level=0)
    values = grouped.first().astype(object).mask(grouped.nunique() > 1, "several")
    values = values.where(values.isna() | values.isin(values.value_counts().index[:MOST_VALUES]), "other")
    for value in [*values.value_counts().index, *[NOT_GIVEN] * int(values.isna().any())]:
        yield [value, *(_share(values[own].fillna(NOT_GIVEN) == value) for own in groups.values())]


def _share(flags: pd.Series) -> str:
    return f"{flags.sum():,} ({flags.mean():.0%})" if len(flags) else ""
