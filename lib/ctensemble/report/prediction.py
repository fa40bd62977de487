"""The report of `predict`."""

from collections.abc import Iterator

import pandas as pd

from ctensemble.figures import curves
from ctensemble.report import clinical, html, looking, tables
from ctensemble.report.page import Page
from ctensemble.report.patients import Cards
from ctensemble.report.verdict import cautions, percentage, verdict
from ctensemble.runs.folder import Files, OutputFolder
from ctensemble.runs.predict import EXTERNAL, UNCHECKED, Prediction
from ctensemble.runs.run import Run
from ctensemble.runs.tables import to_csv
from ctensemble.sources.classes import level_of
from ctensemble.stats.results import Results
from ctensemble.wording import counted

ON_A_PAGE = 1000  # patients


def write_report(result: Prediction, run: Run, folder: OutputFolder, files: Files) -> None:
    cohort, page = result.cohort, Page(f"Predictions of {run.model}", result.cohort)
    if len(result.metrics):
        _against_labels(page, result, run)
    if len(result.peaks) or cohort.lesions:
        page.heading("Where it looks")
    if len(result.peaks):
        looking.strongest(page, result.peaks)
    looking.against_masks(page, run, cohort, cohort.table.assign(fold=run.headline_folds[0].fold), result.maps)
    if len(cohort.left_out):
        page.heading("What was left out")
        page.table("left-out", cohort.left_out, "What was left out, and why.")
    _patients(page, Cards(result, run, page.pseudonyms))
    answer = "".join(map(html.banner, result.warnings)) + html.bullets(_summary(result, run))
    page.publish(folder, html.heading("The answer") + answer, result.info, files)


def _against_labels(page: Page, result: Prediction, run: Run) -> None:
    page.heading("Against the labels")
    labelled, level = result.labelled, _level(result)
    scores = tables.wide(
        result.metrics, ["auc", "sensitivity", "specificity", "balanced_accuracy"], ["protocol", "level"]
    )
    page.table("validation", scores, "With 95% intervals from a bootstrap over patients.")
    if labelled.table["label"].nunique() > 1:
        page.figure("roc", curves.roc(labelled, "protocol", level), f"ROC for {level}s.")
    matrices = [(protocol, rows.at(level)) for protocol, rows in labelled.by("protocol")]
    page.figure("confusion", curves.confusions(matrices), f"Labelled {level}s.")
    if new := _new_patients(result, run):
        clinical.calls(page, new)
        clinical.worth(page, new)
        clinical.answers(page, new, result.questions)


def _patients(page: Page, cards: Cards) -> None:
    """Past a thousand, they go on over further pages."""
    parts = [cards.table.iloc[start:][:ON_A_PAGE] for start in range(0, len(cards.table), ON_A_PAGE)]
    names = ["report.html", *(f"report-{number}.html" for number in range(2, len(parts) + 1))]
    links = " ".join(f'<a href="{name}">{number}</a>' for number, name in enumerate(names, 1))
    links = f"<p>The patients fill {len(parts)} pages: {links}</p>" * (len(parts) > 1)
    totals = cards.table["predicted"].value_counts()

    def listed(patients: pd.DataFrame) -> str:
        markup: list[str] = []
        for call, own in patients.groupby("predicted", sort=False):
            markup += [html.heading(f"Called {call}: {counted(totals[call], 'patient')}"), cards.legend * (not markup)]
            markup += [cards.card(patient) for _, patient in own.iterrows()]
        return links + "".join(markup) + links

    first, *others = map(listed, parts)
    top = f"<h1>{html.escape(page.title)}</h1>{html.note(html.NOT_A_DEVICE)}"
    files: Files = {name: html.document(page.title, top + own) for name, own in zip(names[1:], others, strict=True)}
    shown = {"patients": cards.table.drop(columns="target"), "scans": cards.result.scans}
    files |= {f"tables/{name}.csv": to_csv(page.pseudonyms.hide(own)) for name, own in shown.items() if len(own)}
    page.show("patients", first, files)


def _level(result: Prediction) -> str:
    table = result.cohort.table
    return level_of(table[table["label"] != ""], result.labelled.positive)


def _new_patients(result: Prediction, run: Run) -> Results | None:
    """As far as is known."""
    protocol = EXTERNAL if run.known else UNCHECKED
    if result.labelled.select(protocol=protocol).table["label"].nunique() < 2:
        return None
    headline = {"protocol": protocol, "experiment": "main", "model": run.model, "level": _level(result)}
    return Results({"headline": headline}, result.labelled, result.metrics)


def _summary(result: Prediction, run: Run) -> Iterator[str]:
    data, folds = run.info["data"], len(run.headline_folds)
    yield from result.summary
    if new := _new_patients(result, run):
        yield verdict(new, "On {} that it has never seen" if run.known else "On {} that it may or may not have seen")
        yield from cautions(new)
    yield (
        f"The model {f'is the mean of {folds} folds,' if folds > 1 else 'was'} trained on {data['shown_as']}"
        + " (synthetic, so it knows nothing of real disease)" * (data["known_as"] == "phantom")
        + f". There, on {counted(run.score()['n'], f'{run.protocol} test {run.level}')}, it had AUC "
        f"{tables.score_text(run.score())}, {percentage(run, 'sensitivity')} and {percentage(run, 'specificity')}"
        + ", as means over the classes" * (data["positive"] is None)
        + ", at its own thresholds and not those used here" * (result.info["cutoffs"] != run.cutoffs)
        + ". Scans from another site or scanner usually score far worse."
    )
    if result.metrics.empty:
        yield f"Nothing is validated: the scans are not labelled as {' or '.join(run.predictions.classes)}."
