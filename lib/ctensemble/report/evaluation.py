"""The report of `evaluate`."""

from itertools import combinations

from ctensemble.clinical.questions import Questions
from ctensemble.predictions import Predictions
from ctensemble.progress import announce
from ctensemble.report import clinical, html, sections, tables
from ctensemble.report.page import Page
from ctensemble.report.verdict import CAVEAT, cautions, opening, verdict
from ctensemble.runs.evaluate import Evaluation
from ctensemble.runs.folder import OutputFolder
from ctensemble.runs.tables import to_csv

MOST_FOR_ALL_PAIRS = 4


def write_report(result: Evaluation, questions: Questions, folder: OutputFolder, synthetic: bool) -> None:
    page, tested, level = (
        Page(f"Evaluation of {result.model}", banner=html.SYNTHETIC * synthetic),
        result.tested,
        result.level,
    )
    page.heading("Scores")
    clinical.calls(page, result)
    scores = tables.scores(result, experiment=result.info["headline"]["experiment"])
    page.table("scores", scores, f"Scores for {level}s, pooled over the folds.")
    if pairs := _pairs(result):
        page.table(
            "gains",
            tables.paired(_shared(result), pairs, level),
            "Paired gains on the images that all have, with Holm's correction.",
        )
    page.heading("Curves and matrices")
    sections.roc_by_model(page, result, tested.models)
    sections.confusions(page, result, "model", tested.models)
    sections.calibration(page, result)
    page.heading("In a clinic")
    clinical.worth(page, result)
    clinical.answers(page, result, questions)

    where, notes = "On {}", list(result.notes)
    if len(own := [model for model in tested.models if model != result.rival]) > 1:
        notes.append(f"The file has {len(own)} models. The answer is for {result.model}; -p model NAME picks another.")
    if unused := [name for name in result.facts if name not in questions.headings]:
        notes.append(f"Columns that are not used: {', '.join(unused)}.")
    answer = opening(result, where) + html.banner(result.leak) * bool(result.leak) + html.bullets([*notes, CAVEAT])
    announce("\n".join([verdict(result, where), *cautions(result), *filter(None, [result.leak]), *notes]))
    files = {"metrics.csv": to_csv(result.metrics), "patients.csv": to_csv(result.predictions.at("patient").table)}
    page.publish(folder, answer, result.info, dict(files))


def _pairs(result: Evaluation) -> list[tuple[str, str]]:
    models = result.tested.models
    if result.rival:
        return [(model, result.rival) for model in models if model != result.rival]
    if len(models) <= MOST_FOR_ALL_PAIRS:
        return list(combinations(models, 2))
    return [(result.model, model) for model in models if model != result.model]


def _shared(result: Evaluation) -> Predictions:
    counts = result.tested.table.groupby("image")["model"].nunique()
    return result.tested.select(image=counts.index[counts == len(result.tested.models)].tolist())
