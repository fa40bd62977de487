"""What a clinic asks of a model: its calls, their worth, and whom they hold for."""

import numpy as np
import pandas as pd

from ctensemble.clinical.covariates import BOTH, COVARIATES, IMAGES, with_covariates
from ctensemble.clinical.questions import Questions
from ctensemble.clinical.reader import against_reader, read_cases
from ctensemble.clinical.subgroups import subgroup_scores
from ctensemble.figures import curves, summaries
from ctensemble.figures.style import panels
from ctensemble.predictions import Predictions
from ctensemble.report import tables
from ctensemble.report.page import Page
from ctensemble.report.tables import interval_text, score_text
from ctensemble.runs.run import Run
from ctensemble.stats.bootstrap import Bootstrap
from ctensemble.stats.results import Results
from ctensemble.stats.summary import summarise
from ctensemble.wording import counted, plain

DECISION = "decision"
METRICS = ("auc", "sensitivity", "specificity", "balanced_accuracy", "precision", "npv", "pr_auc", "accuracy", "brier")


def decisions(page: Page, run: Run) -> None:
    """The headline's calls, what each fold chose, and the answers to the run's questions."""
    calls(page, run)
    if run.decisions:
        caption = f"What each fold chose inside its training part, aiming at {run.aim}."
        page.table("operating-points", operating_points(run), caption)
    both = covariates(page, run) if run.questions.covariates else None
    worth(page, run, both)
    answers(page, run, run.questions)


def calls(page: Page, results: Results) -> None:
    tested, columns = results.tested.select(model=results.model), {}
    for level in [level for level in tested.levels[::-1] if level in set(results.metrics["level"])]:
        rows = tested.at(level)
        own = {plain(metric): score_text(results.score(metric, level=level)) for metric in METRICS}
        shares = np.bincount(rows.truth, minlength=len(rows.classes)) / len(rows.table)
        own["Brier's score of a constant"] = f"{(1 - shares @ shares) / (2 if rows.positive else 1):.3f}"
        if (index := rows.positive_index) is not None:
            own["prevalence"], own["mean probability"] = (
                f"{shares[index]:.3f}",
                f"{rows.probabilities[:, index].mean():.3f}",
            )
        columns[counted(rows.table[level].nunique(), level)] = own
    what = f"with {tested.positive} as positive" if tested.positive else "as means over the classes"
    caption = f"What {results.model} reached on the test rows, {what}. Predictive values hold at this prevalence only."
    page.table(DECISION, pd.DataFrame(columns).reset_index(names="measure"), caption)


def operating_points(run: Run) -> pd.DataFrame:
    rows, positive = [], run.predictions.positive_index
    for fold, decision in run.decisions.items():
        row = {"repeat": fold.repeat, "fold": fold.fold, "pooling of slices": decision.pooling}
        for level in ("patient", "image"):
            if positive is not None:
                row[f"threshold for {level}s"] = (decision.of(level).cutoffs or [0.5, 0.5])[positive]
        chosen_on = decision.of(run.level).chosen_on
        rows.append(row | {"calibrated on, in the rarest class": f"{chosen_on} patients" if chosen_on else "too few"})
    return pd.DataFrame(rows)


def worth(page: Page, results: Results, rivals: Predictions | None = None) -> None:
    if (rows := results.headline).positive is None or rows.table["label"].nunique() < 2:
        return
    figure, (left, right) = panels(2, 4.2, aspect=1.1)
    curves.precision_recall(rows, left)
    curves.decision_curve(rivals or rows, right)
    caption = (
        f"For {results.level}s: the precision-recall curve, and the decision curve. Whoever would act from a given "
        "risk up gains from the model where its line is above both treating all and treating none."
    )
    page.figure("decision-curve", figure, caption)


def covariates(page: Page, run: Run) -> Predictions | None:
    if run.choosing is None or run.cohort is None:
        page.note("`covariates` are not compared: that needs the leak-free protocol.")
        return None
    labels = run.cohort.originals.table.set_index("image")["label"]
    three, names = with_covariates(run.choosing, labels, run.level, run.questions, run.aim), run.questions.covariates
    scores = tables.wide(summarise(three, [run.level]), ["auc", "sensitivity", "specificity", "brier"], ["model"])
    page.table(
        "covariates",
        scores,
        f"The covariates ({', '.join(names)}) and the images, on the same folds, for {run.level}s.",
    )
    gains = tables.paired(three, [(BOTH, COVARIATES), (BOTH, IMAGES)], run.level).drop(columns="protocol")
    page.table("covariate-gains", gains, "What each adds to the other, with Holm's correction.")
    bootstrap = Bootstrap(three.table["group"])
    with_images, without = (
        bootstrap.metrics(three.select(model=name), run.level)["auc"] for name in (BOTH, COVARIATES)
    )
    adds = "add" if (with_images - without).interval()[1] > 0 else "are not shown to add"
    page.note(f"The images {adds} to the covariates: the gain in AUC is {interval_text(with_images - without)}.")
    return three


def answers(page: Page, results: Results, questions: Questions) -> None:
    if questions.subgroups:
        _subgroups(page, results, questions)
    if questions.reader is not None:
        _reader(page, results, questions.reader)


def _subgroups(page: Page, results: Results, questions: Questions) -> None:
    scores, positive = subgroup_scores(results, questions), results.predictions.positive
    metrics = ["auc", "sensitivity", "specificity"] if positive else ["auc", "balanced_accuracy"]
    table = tables.wide(scores, metrics, ["column", "subgroup", *["positive"] * bool(positive)])
    caption = f"{results.level.title()}s by subgroup, at the shared thresholds. A gap means that it lacks a class."
    page.table("subgroups", table[["column", "subgroup", "n", *table.columns[2:-1]]], caption)
    shown = scores[scores["metric"].isin(metrics)].assign(row=scores["column"] + ": " + scores["subgroup"])
    caption = "The same, with 95% intervals. Among many subgroups, some differ by chance."
    page.figure("subgroups", summaries.dots(shown, "row", "metric", "score", kinds=metrics), caption)


def _reader(page: Page, results: Results, column: pd.Series) -> None:
    if (read := read_cases(results, column)).table["label"].nunique() < 2:
        page.note("The reader is not compared: among the tested cases, they have not called both classes' cases.")
        return
    found, names = against_reader(read), ("sensitivity", "specificity")
    rows = [
        {"calls of": who} | {name: interval_text(own[name]) for name in names if name in own}
        for who, own in found.items()
    ]
    caption = (
        f"On the {read.table[results.level].nunique():,} {results.level}s that the reader called. The reader's "
        "specificity is matched on the test rows' own curve, so it is no threshold to use."
    )
    page.table("reader", pd.DataFrame(rows).fillna(""), caption)
    ax, (up, across) = (
        curves.roc(read, level=read.level),
        (np.array(found["the reader"][name].interval()) for name in names),
    )
    errors = np.abs(up[1:] - up[0])[:, None], np.abs(across[:0:-1] - across[0])[:, None]
    ax.errorbar(1 - across[0], up[0], *errors, fmt="o", color="k", label="the reader")
    ax.legend(loc="lower right")
    page.figure("reader", ax, "The reader, with 95% intervals, and the model's ROC curve.")
