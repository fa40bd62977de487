"""`predict`: tables and a report for new scans, and an external validation if they are labelled."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.data.groups import with_groups
from ctensemble.data.load import Columns, Place
from ctensemble.predictions import Predictions, scored
from ctensemble.runs.folder import Files, OutputFolder, held_in
from ctensemble.runs.masks import write_masks
from ctensemble.runs.run import Run
from ctensemble.runs.scans import load_scans
from ctensemble.runs.scoring import score_cohort
from ctensemble.runs.tables import to_csv
from ctensemble.sources.classes import patient_labels
from ctensemble.stats.summary import COLUMNS, summarise
from ctensemble.storage.files import digest


@dataclass(frozen=True, eq=False)
class Prediction:
    folder: Path
    slices: pd.DataFrame  # predictions.csv
    patients: pd.DataFrame
    metrics: pd.DataFrame  # empty without labels
    cohort: Cohort = field(repr=False)
    labelled: Predictions = field(repr=False)


@contextmanager
def predict_scans(
    run: Run, scans: Sequence[Place], labels: Place | None, columns: Columns, out: Place | None
) -> Iterator[tuple[Prediction, OutputFolder, Files, dict]]:
    """The result, and what is to be written where."""
    held_in(out, "predict.json")
    run.check_models()
    for fold in run.headline_folds:
        getattr(run.predictions.parts[fold, run.model], "estimator", None)  # refuses a rule that is not trusted
    cohort = load_scans(run, scans, labels, columns)
    folder = OutputFolder.of(out, "predict", f"predict-{run.model}", digest(run.info["identity"], cohort.fingerprint))
    cohort = run.preparation(_with_patients(cohort, run))
    classes, table = run.predictions.classes, cohort.table

    seen = table["key"].isin(run.seen)
    rows = table[["image", "patient", "label"]].assign(in_training=seen.groupby(table["group"]).transform("any"))
    slices = scored(rows, score_cohort(run, cohort).mean(0), classes)
    grouped = slices.groupby("patient", sort=False)
    patients = grouped.agg(slices=("image", "size"), in_training=("in_training", "any"))
    patients = patients.assign(label=patient_labels(slices, run.predictions.positive)).reset_index()
    patients = scored(patients, grouped[run.predictions.columns].mean().to_numpy(), classes)

    labelled = _labelled(slices.assign(group=table["group"]), run)
    metrics = summarise(labelled) if len(labelled.table) else pd.DataFrame(columns=COLUMNS)
    if metrics.empty:
        slices, patients = slices.drop(columns="label"), patients.drop(columns="label")
    tables = {"predictions": slices, "patients": patients} | ({"metrics": metrics} if len(metrics) else {})
    files: Files = {f"{name}.csv": to_csv(one) for name, one in tables.items()}
    info = {"run": run.info["identity"], "model": run.model, "data": cohort.fingerprint}
    with TemporaryDirectory() as scratch:
        for path in write_masks(cohort, Path(scratch, "masks")) if cohort.segmenter else ():
            files[path.relative_to(scratch).as_posix()] = path
        yield Prediction(folder.path, slices, patients, metrics, cohort, labelled), folder, files, info


def _with_patients(cohort: Cohort, run: Run) -> Cohort:
    """An interval needs groups; without labels there is none, and a picture with no id stands for itself."""
    table = cohort.table
    if (table["label"] != "").all():
        classes, positive = run.predictions.classes, run.predictions.positive
        return with_groups(cohort.with_table(table, classes=classes, given_positive=positive))
    patients = table["patient"].where(table["patient"] != "", table["scan"])
    return cohort.with_table(table.assign(patient=patients, group=patients))


def _labelled(slices: pd.DataFrame, run: Run) -> Predictions:
    """Patients who were in the training data are scored apart, and never under the name `external`."""
    rows = slices[slices["label"] != ""]
    protocol = rows["in_training"].map({False: "external", True: "seen-in-training"})
    rows = rows.assign(protocol=protocol, experiment="main", repeat=1, fold=1, role="test", model=run.model)
    return Predictions(rows, run.predictions.classes, run.predictions.positive)
