"""The two ends of a study that has no notebook: saving a run, and predicting with it."""

from collections.abc import Sequence
from pathlib import Path

from ctensemble.data.load import Columns, Place
from ctensemble.predictions import Predictions
from ctensemble.runs.making import new_run
from ctensemble.runs.predict import Prediction, predict_scans
from ctensemble.runs.run import Run, load_run


def save_run(predictions: Predictions, out: Place | None = None, model: str | None = None) -> Run:
    """Score the predictions, and write a run folder with a short report. The headline is the last model added."""
    from ctensemble.report import sections, tables  # plotting libraries are slow to import
    from ctensemble.report.answer import publish_run
    from ctensemble.report.page import Page

    model = model or predictions.models[-1]
    run = new_run(model, predictions, model, out, {"settings": {}})
    page = Page(model, run.cohort)
    page.table("scores", tables.scores(run), f"Scores for {run.level}s, pooled over the test rows of all folds.")
    sections.roc_by_model(page, run, predictions.models)
    sections.confusions(page, run, "fold")
    sections.heat_maps(page, run)
    publish_run(page, run)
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
) -> Prediction:
    """Score scans with the mean of a finished run's folds. `report=False` writes only the tables.

    `trust=True` allows a layer or rule that came with the run to execute.
    """
    if not isinstance(run, Run) or trust and run.cohort is None:
        run = load_run(run.folder if isinstance(run, Run) else run, trust)
    scans = [scans] if isinstance(scans, str | Path) else scans
    with predict_scans(run, scans, labels, columns, out) as (result, folder, files, info):
        if report:
            from ctensemble.report.prediction import write_report

            write_report(result, run, folder, files, info)
        else:
            folder.write(files, info)
    return result
