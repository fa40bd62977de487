"""The report of `predict`."""

from collections.abc import Iterator

import pandas as pd

from ctensemble.figures import curves
from ctensemble.figures.style import panels
from ctensemble.report import clinical, html, looking, sections, tables
from ctensemble.report.page import Page
from ctensemble.report.verdict import cautions, verdict
from ctensemble.runs.folder import Files, OutputFolder
from ctensemble.runs.predict import EXTERNAL, Prediction
from ctensemble.runs.run import Run
from ctensemble.sources.classes import level_of
from ctensemble.stats.results import Results

SUSPICIOUS = 4


def write_report(result: Prediction, run: Run, folder: OutputFolder, files: Files) -> None:
    cohort, labelled = result.cohort, result.labelled
    page = Page(f"Predictions of {run.model}", cohort)
    classes, patients, slices = run.predictions.classes, result.patients, result.slices
    columns = [f"p_{classes[at]}" for at in run.diseases]

    def by_suspicion(table: pd.DataFrame) -> pd.DataFrame:
        return table.loc[table[columns].max(axis=1).sort_values(ascending=False).index]

    page.table("patients", by_suspicion(patients), "The patients, the most suspicious first.")
    if len(result.scans):
        several = result.scans[result.scans["patient"].duplicated(keep=False)]
        page.table("scans", several, "Each scan on its own, for the patients who have several.")
    if len(result.metrics):
        caption, level = "Against the labels, with 95% intervals from a bootstrap over patients.", _level(result)
        metrics = ["auc", "sensitivity", "specificity", "balanced_accuracy"]
        page.table("validation", tables.wide(result.metrics, metrics, ["protocol", "level"]), caption)
        if labelled.table["label"].nunique() > 1:
            page.figure("roc", curves.roc(labelled, "protocol", level), f"ROC for {level}s.")
        figure, axes = panels(len(labelled.protocols), 2.8)
        for ax, (protocol, rows) in zip(axes, labelled.by("protocol"), strict=True):
            curves.confusion(rows.at(level), ax).set_title(protocol)
        page.figure("confusion", figure, f"Labelled {level}s.")
    if external := _external(result, run):
        clinical.calls(page, external)
        clinical.worth(page, external)
        clinical.answers(page, external, result.questions)
    top = by_suspicion(slices)
    top = top.groupby("patient").head(-(-SUSPICIOUS // len(patients))).head(SUSPICIOUS)
    targets = top[columns].idxmax(axis=1).str.removeprefix("p_").tolist()
    sections.show_heat(page, run, run.headline_folds[0], cohort, top["image"].tolist(), targets, each=False)
    if len(result.peaks):
        looking.strongest(page, result.peaks)
    looking.against_masks(page, run, cohort, cohort.table.assign(fold=run.headline_folds[0].fold), result.maps)
    if len(cohort.left_out):
        page.table("left-out", cohort.left_out, "What was left out, and why.")
    answer = "".join(map(html.banner, result.warnings)) + html.bullets(_summary(result, run))
    page.publish(folder, answer, result.info, files)


def _level(result: Prediction) -> str:
    table = result.cohort.table
    return level_of(table[table["label"] != ""], result.labelled.positive)


def _external(result: Prediction, run: Run) -> Results | None:
    if result.labelled.select(protocol=EXTERNAL).table["label"].nunique() < 2:
        return None
    headline = {"protocol": EXTERNAL, "experiment": "main", "model": run.model, "level": _level(result)}
    return Results({"headline": headline}, result.labelled, result.metrics)


def _summary(result: Prediction, run: Run) -> Iterator[str]:
    data = run.info["data"]
    yield from result.summary
    if external := _external(result, run):
        yield verdict(external, "On {} that it has never seen")
        yield from cautions(external)
    yield (
        f"The model is the mean of {len(run.headline_folds)} folds, trained on {data['shown_as']}"
        + " (synthetic, so it knows nothing of real disease)" * data["synthetic"]
        + f". Its {run.protocol} AUC there is {tables.score_text(run.score())}. "
        "Scans from another site or scanner usually score far worse."
    )
    if result.metrics.empty:
        yield f"Nothing is validated: the scans are not labelled as {' or '.join(run.predictions.classes)}."
