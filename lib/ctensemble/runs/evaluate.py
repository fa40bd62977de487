"""`evaluate`: another program's predictions, read and checked, alone or beside a run's."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ctensemble.calls import pool
from ctensemble.data.load import Columns
from ctensemble.decisions.choosing import usual_pooling
from ctensemble.errors import InputError, listed, unknown
from ctensemble.predictions import Predictions, scans_of, scored, units_of
from ctensemble.protocols import MAIN, LeakFree
from ctensemble.readers.names import split_named
from ctensemble.runs.operating import given_cutoffs, with_calls
from ctensemble.runs.run import Run
from ctensemble.runs.tables import unguarded
from ctensemble.sources.classes import class_named, level_of, one_spelling, patient_labels, positive_class
from ctensemble.sources.manifest import refuse_unnamed_ids
from ctensemble.sources.sheets import named_columns, read_sheet
from ctensemble.stats.results import Results
from ctensemble.stats.summary import summarise

GIVEN = "given"  # the protocol of a file that names none: we cannot vouch for it
OURS = ("protocol", "experiment", "repeat", "fold", "role", "model", "group", "predicted")
TOLERANCE = 0.021  # of the probabilities' sum, which may have been rounded to two places


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Results):
    facts: pd.DataFrame  # the file's other columns, by image
    notes: list[str]
    leak: str
    rival: str  # the run's model among the predictions, if there is one
    folder: Path = Path()


def evaluation(
    path: Path,
    against: Run | None = None,
    positive: object = None,
    threshold: float | None = None,
    model: str | None = None,
    columns: Columns = None,
) -> Evaluation:
    """Nothing is calibrated or chosen, since every row is a test row."""
    table, facts, notes = _read(path, columns, needs_patients=against is None)
    predictions = _predictions(table, path, against, positive)
    if against:
        predictions = _as_in(against, predictions, "fold" in table, notes)
    elif "patient" not in table:
        notes.append(
            "The file names no patients, so each picture or volume counts as one. "
            "If some share a patient, the intervals are too narrow."
        )
    level = against.level if against else level_of(predictions.table.drop_duplicates("image"), predictions.positive)

    protocol = LeakFree.name if LeakFree.name in predictions.protocols else predictions.protocols[0]
    experiments = predictions.select(protocol=protocol).table["experiment"].unique().tolist()
    experiment = MAIN if MAIN in experiments else experiments[0]
    if model not in (None, *(models := predictions.tested(protocol, experiment).models)):
        raise unknown("`model`", model, models)
    headline = {"protocol": protocol, "experiment": experiment, "model": model or models[0], "level": level}
    leak, rival = _leak(predictions.tested(protocol, experiment).table), ""
    if against:
        rival = against.model + " (the run)" * (against.model in models)
        predictions = _beside(predictions, against, headline, rival)
        notes.append(
            "The run's slices are pooled like the file's, so its figures for patients may differ from its own."
        )
    predictions = _called(predictions, threshold, "predicted" in table, notes)
    return Evaluation({"headline": headline}, predictions, summarise(predictions), facts, notes, leak, rival)


def _read(path: Path, columns: Columns, needs_patients: bool) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The test rows as text, by line number; the other columns; and what was made of the file."""
    sheet, notes = read_sheet(path, ["image", "label"], named := named_columns(columns)), []
    own = {heading: heading.casefold() for heading in sheet.others if heading.casefold() in OURS}
    own |= {heading: f"p_{heading[2:]}" for heading in sheet.others if re.match(r"[pP]_.", heading)}
    others = {heading: cells for heading, cells in sheet.others.items() if heading not in own}
    if needs_patients and "patient" not in {*sheet.used, *named}:
        refuse_unnamed_ids(replace(sheet, others=others), path)
    table = pd.DataFrame([row for _, row in sheet.rows], [line for line, _ in sheet.rows])
    table = table.assign(**{name: sheet.others[heading] for heading, name in own.items()}).apply(unguarded)
    table["image"] = table["image"].str.replace("\\", "/")
    facts = table.filter(["site"]).assign(**others).set_axis(table["image"])
    for column in {"role", "split"} & set(table):
        if not (tested := table[column].map(split_named) == "test").any():
            raise InputError(f"{path} has a column `{column}`, and no row of it says test. Only test rows are scored.")
        if not tested.all():
            notes.append(f"Rows that are left out, since their {column} is not test: {(~tested).sum():,}.")
        table = table[tested]
    for column in table.columns.difference(["site"]):
        _refuse(path, table[column] == "", f"`{column}` is empty or marked as missing")
    return table, facts[~facts.index.duplicated()], notes


def _refuse(path: Path, wrong: pd.Series, cause: str) -> None:
    if wrong.any():
        more = f", as in {wrong.sum() - 1:,} more" * int(wrong.sum() > 1)
        raise InputError(f"{path}, line {wrong.idxmax()}: {cause}{more}.")


def _predictions(table: pd.DataFrame, path: Path, run: Run | None, positive: object) -> Predictions:
    stated = table.filter(regex="^p_").rename(columns=lambda heading: heading[2:])
    if stated.columns.empty:
        raise InputError(f"{path} needs a column of probabilities for each class, such as p_{table['label'].iloc[0]}.")
    stated = stated.apply(lambda cells: pd.to_numeric(cells.str.replace(",", "."), errors="coerce"))
    _refuse(path, ~(stated.ge(0) & stated.le(1)).all(axis=1), "a probability is not a number from 0 to 1")
    if (only := stated.columns[0]) == stated.columns[-1]:  # the other class has the rest
        other = {name for name in one_spelling(table["label"]).values() if not class_named(name, [only], None)}
        if len(other) != 1:
            raise InputError(f"{path} has only p_{only}, so its labels must be {only} and one other. Add the columns.")
        stated[other.pop()] = 1 - stated[only]
    _refuse(path, (stated.sum(axis=1) - 1).abs() > TOLERANCE, "the probabilities do not add up to 1")

    classes = run.predictions.classes if run else tuple(sorted(stated.columns))
    chosen = run.predictions.positive if run else positive_class(classes, positive)
    if run and positive is not None and positive_class(classes, positive) != chosen:
        raise InputError(f"The run's positive class is {chosen}, and both must have the same.")
    stated = stated.rename(columns=lambda name: class_named(name, classes, chosen) or name)
    if sorted(stated.columns) != sorted(classes):
        raise InputError(f"{path} has the classes {', '.join(stated.columns)}, and the run {', '.join(classes)}.")
    defaults = {"protocol": GIVEN, "experiment": MAIN, "repeat": "1", "fold": "1", "model": path.stem}
    rows = table.assign(**{name: value for name, value in defaults.items() if name not in table}, role="test")
    for column in {"label", "predicted"} & set(rows):
        names = {cell: class_named(cell, classes, chosen) for cell in rows[column].unique()}
        for cell in (cell for cell, name in names.items() if not name):
            _refuse(path, rows[column] == cell, f"`{column}` is '{cell}', which has no column of probabilities")
        rows[column] = rows[column].map(names)
    if rows["label"].nunique() < 2:
        raise InputError(f"Every label in {path} is {rows['label'].iloc[0]}. Scores need at least two classes.")
    rows["patient"] = rows.get("patient", scans_of(rows["image"]))
    rows["group"] = rows.get("group", rows["patient"]).groupby(rows["patient"]).transform("first")
    for column in "repeat", "fold":
        rows[column] = _numbered(rows[column])
    _refuse(path, rows.duplicated(["protocol", "experiment", "repeat", "model", "image"]), "its image is listed before")
    for column in "label", "patient":
        differs = rows[column] != rows.groupby("image")[column].transform("first")
        _refuse(path, differs, f"its image has another {column} in an earlier line")
    patient_labels(rows, chosen)  # refuses conflicts
    found = stated[list(classes)].to_numpy()
    calls = pd.Index(classes).get_indexer(rows["predicted"]) if "predicted" in rows else None
    rows = scored(
        rows.filter([*OURS[:6], "image", "patient", "group", "label"]), found / found.sum(1)[:, None], classes, calls
    )
    return Predictions(rows.reset_index(drop=True), classes, chosen)


def _numbered(cells: pd.Series) -> np.ndarray:
    """From 1, in their own order, whether they count from 0 or are names."""
    numbers = pd.to_numeric(cells, errors="coerce")
    return pd.factorize(numbers if numbers.notna().all() else cells, sort=True)[0] + 1


def _called(predictions: Predictions, threshold: float | None, has_calls: bool, notes: list[str]) -> Predictions:
    patient, pooled = pd.factorize(predictions.table["patient"])[0], {}
    pooling = usual_pooling(predictions.truth, patient, predictions.truth_of(patient))
    for level in predictions.levels[1:]:
        units, unit = units_of(predictions, level)
        found = pool(predictions.probabilities, unit, pooling, predictions.diseases)
        alone = np.bincount(unit) == 1
        calls = np.where(alone, predictions.calls[np.unique(unit, return_index=True)[1]], found.argmax(1))
        pooled[level] = scored(units, found, predictions.classes, calls)
    if not alone.all():
        notes.append(
            f"A patient's score is the {'mean' if pooling == 'mean' else 'mean of the ' + pooling} of their slices."
        )
    predictions = replace(predictions, pooled=pooled)
    if threshold is not None:
        notes.append(f"A call is positive from {threshold:g} up, as given.")
        return with_calls(predictions, given_cutoffs(threshold, predictions.positive_index, "image"))
    others = "the file's own for images, and otherwise " * has_calls
    notes.append(f"Calls are {others}the most probable class. Only test rows are here, so no threshold is chosen.")
    return predictions


def _leak(table: pd.DataFrame) -> str:
    spanning = table.groupby(["repeat", "model", "patient"])["fold"].nunique().groupby("patient").max() > 1
    if not spanning.any():
        return ""
    return (
        f"The folds leak: {spanning.sum():,} of {len(spanning):,} patients are in more than one, so each was tested by "
        "a model that had trained on them. These scores are too high."
    )


def _as_in(run: Run, predictions: Predictions, has_folds: bool, notes: list[str]) -> Predictions:
    """With the run's patients and groups, if the images, labels and folds are the run's."""
    theirs, table = run.tested.select(model=run.model).table, predictions.table
    if run.protocol in predictions.protocols:
        table = predictions.tested(run.protocol).table
    both = table.merge(theirs, "left", ["repeat", "image"], suffixes=("", " there"))
    if len(strange := both["image"][both["label there"].isna()].unique()):
        heading = f"The run did not test {len(strange):,} of these images. Name them as its splits.csv does, such as"
        raise InputError(listed(f"{heading} {theirs['image'].iloc[0]}, and keep to its test rows:", strange[:5]))
    if len(other := both["image"][both["label"] != both["label there"]].unique()):
        raise InputError(listed(f"Images with another label in the run ({len(other):,}):", other[:5]))
    pairs = both[["model", "repeat", "fold", "fold there"]].drop_duplicates()
    same = not any(pairs.duplicated(["model", "repeat", side]).any() for side in ("fold", "fold there"))
    if has_folds and not same:
        split = (both.groupby(["model", "repeat", "group there"])["fold"].nunique() > 1).groupby("group there").any()
        raise InputError(
            "These folds differ from the run's, so the two models did not train on the same patients. "
            + f"They also leak: {split.sum():,} of the run's patients are in more than one. " * int(split.any())
            + f"Train on the folds in {run.folder / 'splits.csv'}."
        )
    notes.append(
        "The folds are the run's own."
        if has_folds
        else "The file has no `fold`, so its folds are not checked. The pairing holds if no test patient trained."
    )
    if both["image"].nunique() < theirs["image"].nunique():
        notes.append(
            f"It has {both['image'].nunique():,} of the run's {theirs['image'].nunique():,} test images. "
            "Both are scored on those."
        )
    kept = {name: both[f"{name} there"].to_numpy() for name in ("patient", "group", "fold")}
    return replace(predictions, table=table.assign(**kept).astype({"fold": int}))


def _beside(predictions: Predictions, run: Run, headline: dict[str, str], name: str) -> Predictions:
    shared = {column: predictions.table[column].unique().tolist() for column in ("image", "repeat")}
    theirs = run.tested.select(model=run.model, **shared)
    renamed = {"protocol": headline["protocol"], "experiment": headline["experiment"], "model": name}
    return replace(predictions, table=pd.concat([predictions.table, theirs.table.assign(**renamed)], ignore_index=True))
