"""The answer in words: what was reached, and what keeps it from meaning more."""

from collections.abc import Iterator

import numpy as np

from ctensemble.report import html
from ctensemble.report.tables import score_text
from ctensemble.stats.results import Results
from ctensemble.wording import counted

FEWEST_TO_TELL = 10  # patients in each class
CAVEAT = (
    "Brackets are 95% intervals from a bootstrap over groups of patients. They leave out the variance of retraining."
)


def where_tested(run: Results) -> str:
    if run.protocol != "leak-free":
        return "On {} under the published protocol, which leaks"
    who = " of inferred groups" if run.info["data"]["inferred"] else " of patients" * (run.level != "patient")
    return f"On {{}}{who} that it has never seen"


def verdict(results: Results, where: str) -> str:
    """`where` has a gap for what was counted, as in "On {} that it has never seen"."""
    positive, count = results.predictions.positive, counted(results.score()["n"], results.level)
    names = ["sensitivity", "specificity"] if positive else ["balanced_accuracy"]
    *first, last = [f"AUC {score_text(results.score())}", *(percentage(results, name) for name in names)]
    what = f"with {positive} as the positive class" if positive else f"over {len(results.predictions.classes)} classes"
    return f"{where.format(count)}, {results.model} reaches {', '.join(first)} and {last}, {what}."


def percentage(results: Results, metric: str) -> str:
    score = results.score(metric)
    figure = (
        "unknown" if np.isnan(score["value"]) else f"{score['value']:.0%} ({score['low']:.0%} to {score['high']:.0%})"
    )
    return f"{metric.replace('_', ' ')} {figure}"


def cautions(results: Results) -> Iterator[str]:
    table, auc = results.headline.table, results.score()
    if table["predicted"].nunique() == 1:
        yield f"The model calls one class only: every {results.level} is called {table['predicted'].iloc[0]}."
    groups = table.groupby("label")["group"].nunique().reindex(results.predictions.classes, fill_value=0)
    if groups.min() < FEWEST_TO_TELL:
        yield (
            f"The cohort is too small to tell how good the model is: the class {groups.idxmin()} has "
            f"{counted(groups.min(), 'tested patient')}."
        )
    elif auc["low"] <= 0.5:
        yield "It is not shown to be better than chance: the AUC's interval reaches down to 0.5."


def opening(results: Results, where: str) -> str:
    return (
        html.heading("The answer") + html.lead(verdict(results, where)) + "".join(map(html.banner, cautions(results)))
    )
