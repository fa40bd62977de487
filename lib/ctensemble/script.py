"""What needs no notebook: saving a run, predicting with it, exporting it, and evaluating others' predictions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ctensemble.calls import Aim
from ctensemble.clinical.questions import Names, Questions
from ctensemble.data.load import Columns, Place
from ctensemble.exports.reading import load_export
from ctensemble.predictions import Predictions
from ctensemble.progress import announce
from ctensemble.runs.evaluate import Evaluation, evaluation
from ctensemble.runs.folder import OutputFolder
from ctensemble.runs.making import new_run
from ctensemble.runs.predict import Prediction, Request, predict_scans
from ctensemble.runs.run import Run, load_run
from ctensemble.storage.files import digest
from ctensemble.training.results import Fit


def save_run(
    predictions: Predictions,
    out: Place | None = None,
    model: str | None = None,
    *,
    sensitivity: float | None = None,
    specificity: float | None = None,
    subgroups: Names = None,
    covariates: Names = None,
    reader: str | None = None,
) -> Run:
    """Score the predictions, and write a run folder with a short report. The headline is the last model added."""
    from ctensemble.report import sections, tables  # plotting libraries are slow to import
    from ctensemble.report.answer import publish_run
    from ctensemble.report.page import Page

    model, aim = model or predictions.models[-1], Aim(sensitivity, specificity).check(predictions.positive)
    cohorts = (fit.cohort for fit in predictions.parts.values() if isinstance(fit, Fit) and fit.cohort)
    facts = next((cohort.facts for cohort in cohorts), pd.DataFrame())
    questions = Questions.of(facts, predictions.classes, predictions.positive, subgroups, covariates, reader)
    run = new_run(model, predictions, model, out, {"settings": aim.given}, None, aim, questions)
    page = Page(model, run.cohort)
    page.heading("Scores")
    page.table("scores", tables.scores(run), f"Scores for {run.level}s, pooled over the test rows of all folds.")
    sections.roc_by_model(page, run, predictions.models)
    sections.confusions(page, run, "fold")
    sections.heat_maps(page, run)
    page.heading("From a score to a decision")
    assert run.cohort
    publish_run(page, run, run.cohort.originals)
    return run


def predict(
    run: Run | Place,
    scans: Place | Sequence[Place],
    *,
    labels: Place | None = None,
    columns: Columns = None,
    out: Place | None = None,
    report: bool = True,
    trust: bool = False,
    threshold: float | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    local: Place | None = None,
    subgroups: Names = None,
    reader: str | None = None,
    lesion_masks: Place | None = None,
) -> Prediction:
    """Score scans with the mean of the folds of a run or its export. `report=False` writes only the tables.

    `trust=True` allows a layer or rule that came with the run to execute. The calls follow the run's operating point,
    unless `threshold` gives another, or one is set again: for another aim, or on the labelled scans in `local`.
    """
    if not isinstance(run, Run) or trust and run.cohort is None:
        place = Path(run.folder if isinstance(run, Run) else run).expanduser()
        run = (load_export if (place / "export.json").is_file() else load_run)(place, trust)
    scans = [scans] if isinstance(scans, str | Path) else scans
    request = Request(labels, columns, threshold, Aim(sensitivity, specificity), local, subgroups, reader, lesion_masks)
    with predict_scans(run, scans, request, out) as (result, folder, files):
        announce("\n".join([*result.summary, *(f"Warning: {line}" for line in result.warnings)]))
        if report:
            from ctensemble.report.prediction import write_report

            write_report(result, run, folder, files)
        else:
            folder.write(files, result.info)
    return result


def export(
    run: Run | Place, out: Place | None = None, *, accept_rows: bool = False, onnx: bool = True, trust: bool = False
) -> Path:
    """Write a run's model alone, for plain Keras and for `predict`. `accept_rows` allows a rule that keeps some."""
    from ctensemble.exports.writing import write_export

    if not isinstance(run, Run) or trust and run.cohort is None:
        run = load_run(run.folder if isinstance(run, Run) else run, trust)
    return write_export(run, out, accept_rows, onnx)


def evaluate(
    file: Place,
    against: Run | Place | None = None,
    out: Place | None = None,
    *,
    positive: object = None,
    threshold: float | None = None,
    model: str | None = None,
    columns: Columns = None,
    subgroups: Names = None,
    reader: str | None = None,
) -> Evaluation:
    """Statistics and a report for a table of `image`, `label` and `p_<class>`, and paired tests `against` a run."""
    from ctensemble.report.evaluation import write_report

    path, run = Path(file).expanduser(), against if isinstance(against, Run | None) else load_run(against)
    result = evaluation(path, run, positive, threshold, model, columns)
    rows = result.predictions
    questions = Questions.of(result.facts, rows.classes, rows.positive, subgroups, reader=reader)
    identity = digest(rows.table.to_csv(), rows.positive, threshold, result.info, questions.content)
    folder = OutputFolder.of(out, "evaluate", f"evaluate-{path.stem}", identity)
    write_report(result, questions, folder, bool(run and run.info["data"]["synthetic"]))
    return replace(result, folder=folder.path)
