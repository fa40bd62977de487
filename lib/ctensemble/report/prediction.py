"""The report of `predict`."""

import pandas as pd

from ctensemble.figures import curves
from ctensemble.report import html, sections, tables
from ctensemble.report.page import Page
from ctensemble.runs.folder import Files, OutputFolder
from ctensemble.runs.predict import Prediction
from ctensemble.runs.run import Run
from ctensemble.sources.classes import is_control

SUSPICIOUS = 4


def write_report(result: Prediction, run: Run, folder: OutputFolder, files: Files, info: dict) -> None:
    cohort, labelled = result.cohort, result.labelled
    page = Page(f"Predictions of {run.model}", cohort)
    classes, patients, slices = run.predictions.classes, result.patients, result.slices
    diseases = (
        [run.predictions.positive] if run.predictions.positive else [c for c in classes if not is_control(c, classes)]
    )
    columns = [f"p_{name}" for name in diseases or classes]

    def by_suspicion(table: pd.DataFrame) -> pd.DataFrame:
        return table.loc[table[columns].max(axis=1).sort_values(ascending=False).index]

    page.table("patients", by_suspicion(patients), "Each patient's mean over their slices, the most suspicious first.")
    if len(result.metrics):
        caption = "Against the labels, with 95% intervals from a bootstrap over patients."
        page.table("validation", tables.wide(result.metrics, tables.USUAL, ["protocol", "level"]), caption)
        if labelled.table["label"].nunique() > 1:
            page.figure("roc", curves.roc(labelled, "protocol", cohort.level), f"ROC for {cohort.level}s.")
        page.figure("confusion", curves.confusion(labelled.at(cohort.level)), f"All labelled {cohort.level}s.")
    top = by_suspicion(slices)
    top = top.groupby("patient").head(-(-SUSPICIOUS // len(patients))).head(SUSPICIOUS)
    targets = top[columns].idxmax(axis=1).str.removeprefix("p_").tolist()
    sections.show_heat(page, run, run.headline_folds[0], cohort, top["image"].tolist(), targets, each=False)
    if len(cohort.left_out):
        page.table("left-out", cohort.left_out, "What was left out, and why.")
    page.publish(folder, html.bullets(_summary(result, run)), info, files)


def _summary(result: Prediction, run: Run) -> list[str]:
    patients, data = result.patients, run.info["data"]
    called = ", ".join(f"{count} {name}" for name, count in patients["predicted"].value_counts().items())
    lines = [
        f"{len(result.slices):,} slices of {len(patients):,} patients: {called}.",
        f"The model is the mean of {len(run.headline_folds)} folds, trained on {data['shown_as']}"
        + " (synthetic, so it knows nothing of real disease)" * data["synthetic"]
        + f". Its {run.protocol} AUC there is {tables.score_text(run.score())}. "
        "Scans from another site or scanner usually score far worse.",
    ]
    if seen := patients["in_training"].sum():
        lines.append(f"{seen} patients have slices that were in the training data. They are marked, and prove nothing.")
    if namesakes := (patients["patient"].isin(run.splits["patient"]) & ~patients["in_training"]).sum():
        lines.append(
            f"{namesakes} others share an id, but no trained slice, with the run's cohort. Check who they are."
        )
    if result.metrics.empty:
        lines.append(f"Nothing is validated: the scans are not labelled as {' or '.join(run.predictions.classes)}.")
    return lines
