"""`predict`: tables and a report for new scans, and an external validation if they are labelled."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ctensemble.audit.groups import with_groups
from ctensemble.data.classes import patient_labels
from ctensemble.data.cohort import Cohort
from ctensemble.data.load import Place
from ctensemble.files import digest, read_json
from ctensemble.inference.masks import write_masks
from ctensemble.inference.scans import load_scans
from ctensemble.inference.scoring import Prediction, score_cohort
from ctensemble.predictions import Predictions, scored
from ctensemble.runs.folder import OutputFolder, refuse_foreign
from ctensemble.runs.run import Run, load_run
from ctensemble.runs.tables import to_csv
from ctensemble.stats.summary import COLUMNS, summarise


def predict(
    run: Run | Place,
    scans: Place | Sequence[Place],
    *,
    labels: Place | None = None,
    out: Place | None = None,
    report: bool = True,
) -> Prediction:
    """Score scans with the mean of a finished run's folds. `report=False` writes only the tables."""
    run = run if isinstance(run, Run) else load_run(run)
    if out is not None:
        refuse_foreign(Path(out).expanduser(), "predict.json")
    cohort = load_scans(run, [scans] if isinstance(scans, str | Path) else scans, labels)
    folder = OutputFolder.of(out, "predict", f"predict-{run.model}", digest(run.info["identity"], cohort.fingerprint))
    cohort = run.prepare(_with_patients(cohort, run))
    classes, columns, table = run.predictions.classes, run.predictions.columns, cohort.table

    seen = table["key"].isin(read_json(run.folder / "models" / "seen.json"))
    rows = table[["image", "patient", "label"]].assign(in_training=seen.groupby(table["group"]).transform("any"))
    slices = scored(rows, score_cohort(run, cohort).mean(0), classes)
    grouped = slices.groupby("patient", sort=False)
    patients = grouped.agg(slices=("image", "size"), in_training=("in_training", "any"))
    patients = patients.assign(label=patient_labels(slices, run.predictions.positive)).reset_index()
    patients = scored(patients, grouped[columns].mean().to_numpy(), classes)

    labelled = _labelled(slices.assign(group=table["group"]), run)
    metrics = summarise(labelled) if len(labelled.table) else pd.DataFrame(columns=COLUMNS)
    if metrics.empty:
        slices, patients = slices.drop(columns="label"), patients.drop(columns="label")
    result = Prediction(folder.path, slices, patients, metrics)
    tables = {"predictions": slices, "patients": patients} | ({"metrics": metrics} if len(metrics) else {})
    files: dict[str, bytes | str | Path] = {f"{name}.csv": to_csv(one) for name, one in tables.items()}
    info = {"run": run.info["identity"], "model": run.model, "data": cohort.fingerprint}
    folder.write(files, info)
    if cohort.segmenter:
        write_masks(cohort, folder.path / "masks")
    if report:
        from ctensemble.inference.report import write_report  # plotting libraries are slow to import

        write_report(result, run, cohort, labelled, folder, info)
    return result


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
