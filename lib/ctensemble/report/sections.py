"""Sections that every notebook shows in the same way."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ctensemble import explain
from ctensemble.audit.audit import Audit
from ctensemble.data.cohort import Cohort
from ctensemble.data.images import resize
from ctensemble.data.preprocess import stretch_mask
from ctensemble.data.selection import spread
from ctensemble.figures import curves, galleries
from ctensemble.figures.style import panels
from ctensemble.predictions import Fold
from ctensemble.report import tables
from ctensemble.report.page import Page
from ctensemble.runs.run import Run

CASES = 6


def short_audit(page: Page, audit: Audit) -> None:
    page.table("counts", audit.counts, "The cohort.")
    if len(audit.shortcuts):
        page.table("shortcuts", tables.wide(audit.shortcuts), "Baselines that cannot see disease, scored on images.")
    if len(audit.cohort.left_out):
        page.table("left-out", audit.cohort.left_out, "What was left out, and why.")
    page.bullets(audit.findings)


def cohort_gallery(
    page: Page, cohort: Cohort, name: str = "gallery", caption: str = "Slices of each class and site."
) -> None:
    """With the lung masks' outlines, if the cohort has any."""
    strata = [rows for _, rows in cohort.table[cohort.table["copy"] == 0].groupby(["site", "label"])][:18]
    each = max(1, 12 // len(strata))
    chosen = pd.concat([rows.iloc[spread(range(len(rows)), each)] for rows in strata])
    pictures = [resize(cohort.picture(row), 160) for row in chosen.index]
    masks = [stretch_mask(cohort.lungs[key], 160, 160) for key in chosen["key"] if cohort.lungs]
    titles = (chosen["label"].str[:22] + "\n" + chosen["site"].str[:22]).tolist()
    page.figure(name, galleries.gallery(pictures, titles, masks), caption)


def roc_by_model(page: Page, run: Run, models: Sequence[str]) -> None:
    figure, axes = panels(len(run.predictions.protocols), size=4.6)
    for ax, protocol in zip(axes, run.predictions.protocols, strict=True):
        curves.roc(run.predictions.tested(protocol, model=list(models)), "model", run.level, ax).set_title(protocol)
    page.figure("roc-by-model", figure, f"ROC curves for {run.level}s, pooled over the folds.")


def roc_by_fold(page: Page, run: Run) -> None:
    figure, axes = panels(len(run.predictions.protocols), size=4.6)
    for ax, protocol in zip(axes, run.predictions.protocols, strict=True):
        curves.roc(run.predictions.tested(protocol, model=run.model), "fold", run.level, ax).set_title(protocol)
    page.figure("roc-by-fold", figure, f"ROC curves of {run.model} in each fold.")


def confusions(page: Page, run: Run, by: str, models: Sequence[str] = ()) -> None:
    """One matrix for each `fold`, `repeat` or `model`, under each protocol."""
    shown = [
        (f"{protocol}\n{'' if by == 'model' else by + ' '}{key}", rows.at(run.level))
        for protocol in run.predictions.protocols
        for key, rows in run.predictions.tested(protocol, model=list(models or [run.model])).by(by)
    ]
    figure, axes = panels(len(shown), size=2.4, columns=min(5, max(2, len(shown) // len(run.predictions.protocols))))
    for ax, (title, rows) in zip(axes, shown, strict=True):
        curves.confusion(rows, ax).set_title(title)
    page.figure(f"confusion-by-{by}", figure, f"Confusion matrices, in {run.level}s.")


def calibration(page: Page, run: Run) -> None:
    ax = curves.calibration(run.predictions.select(role="test", experiment="main", model=run.model), run.level)
    page.figure("calibration", ax, "Stated probability against observed frequency. A lower Brier score is better.")


def _cases(run: Run) -> pd.DataFrame:
    """The headline's test slices, from the most wrong to the most right."""
    rows = run.tested.select(model=run.model, repeat=1)
    return rows.table.assign(belief=rows.probabilities[np.arange(len(rows.table)), rows.truth]).sort_values("belief")


def errors(page: Page, run: Run, cohort: Cohort) -> None:
    cases = _cases(run).drop_duplicates("patient")
    wrong = cases["label"] != cases["predicted"]
    for name, chosen, caption in (
        ("misclassified", cases[wrong], "The most confident mistakes"),
        ("hardest-correct", cases[~wrong], "The correct slices that came closest to being wrong"),
    ):
        chosen = chosen.head(CASES)
        if chosen.empty:
            page.note(f"{caption}: there are none.")
            continue
        titles = [f"{_name(page, row.image)}\n{row.label}, p = {row.belief:.2f}" for row in chosen.itertuples()]
        pictures = cohort.images(192).pixels(cohort.rows(chosen["image"]))
        page.figure(
            name,
            galleries.gallery(pictures, titles),
            f"{caption} ({run.protocol}), with the true class and its probability.",
        )


def _name(page: Page, image: str) -> str:
    name = page.pseudonyms.name("image", image)
    return name if len(name) <= 22 else f"…{name[-21:]}"


def heat_maps(page: Page, run: Run, cohort: Cohort) -> None:
    """For the first fold's surest slices of each class, from the networks that never trained on them."""
    fold = run.headline_folds[0]
    cases = _cases(run)[::-1]
    cases = cases[cases["fold"] == fold.fold].drop_duplicates("patient")
    shares = {label: 3 if label == run.predictions.positive else 1 for label in run.predictions.classes}
    chosen = pd.concat([cases[cases["label"] == label].head(share) for label, share in shares.items()]).head(CASES)
    show_heat(page, run, fold, cohort, chosen["image"].tolist(), chosen["label"].tolist())


def show_heat(
    page: Page, run: Run, fold: Fold, cohort: Cohort, images: list[str], classes: list[str], each: bool = True
) -> None:
    if not explain.available():
        page.note("The heat maps are missing: tf-keras-vis needs the TensorFlow backend.")
        return
    rows, targets = cohort.rows(images), [run.predictions.classes.index(name) for name in classes]
    maps = explain.ensemble_maps(run, fold, cohort, rows, targets)
    shown = maps if each and len(maps) > 2 else {run.model: maps[run.model]}
    titles = [f"{_name(page, image)}\nheat for {name}" for image, name in zip(images, classes, strict=True)]
    method = explain.method_for(next(iter(run.networks(fold).values()))[0])
    figure = galleries.heat_grid(cohort.images(explain.SIZE).pixels(rows), shown, titles)
    caption = f"{method} from fold {fold.fold} ({run.protocol}). Bright marks what counts towards the class."
    page.figure(method.lower().replace(" ", "-"), figure, caption)
