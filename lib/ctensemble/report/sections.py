"""Sections that every notebook shows in the same way."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ctensemble.audit.audit import Audit
from ctensemble.data.cohort import Cohort
from ctensemble.data.preprocess import stretch_mask
from ctensemble.errors import InputError
from ctensemble.figures import curves, galleries
from ctensemble.figures.style import panels
from ctensemble.models import heat
from ctensemble.predictions import Fold, Predictions
from ctensemble.readers.pictures import resize
from ctensemble.readers.selection import spread
from ctensemble.report import tables
from ctensemble.report.page import Page
from ctensemble.runs.run import Run
from ctensemble.runs.scoring import DETECTOR, ensemble_maps, heat_method
from ctensemble.stats.results import Results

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


def _tested(run: Results, protocol: str, models: Sequence[str]) -> Predictions:
    return run.predictions.tested(protocol, run.info["headline"]["experiment"], model=list(models))


def roc_by_model(page: Page, run: Results, models: Sequence[str]) -> None:
    figure, axes = panels(len(run.predictions.protocols), size=4.6)
    for ax, protocol in zip(axes, run.predictions.protocols, strict=True):
        curves.roc(_tested(run, protocol, models), "model", run.level, ax).set_title(protocol)
    page.figure("roc-by-model", figure, f"ROC curves for {run.level}s, pooled over the folds.")


def roc_by_fold(page: Page, run: Run) -> None:
    figure, axes = panels(len(run.predictions.protocols), size=4.6)
    for ax, protocol in zip(axes, run.predictions.protocols, strict=True):
        curves.roc(run.predictions.tested(protocol, model=run.model), "fold", run.level, ax).set_title(protocol)
    page.figure("roc-by-fold", figure, f"ROC curves of {run.model} in each fold.")


def confusions(page: Page, run: Results, by: str, models: Sequence[str] = ()) -> None:
    """One matrix for each `fold`, `repeat` or `model`, under each protocol."""
    shown = [
        (f"{protocol}\n{'' if by == 'model' else by + ' '}{key}", rows.at(run.level))
        for protocol in run.predictions.protocols
        for key, rows in _tested(run, protocol, models or [run.model]).by(by)
    ]
    figure, axes = panels(len(shown), size=2.4, columns=min(5, max(2, len(shown) // len(run.predictions.protocols))))
    for ax, (title, rows) in zip(axes, shown, strict=True):
        curves.confusion(rows, ax).set_title(title)
    page.figure(f"confusion-by-{by}", figure, f"Confusion matrices, in {run.level}s.")


def calibration(page: Page, run: Results) -> None:
    rows = run.predictions.select(role="test", experiment=run.info["headline"]["experiment"], model=run.model)
    ax = curves.calibration(rows, run.level)
    page.figure("calibration", ax, "Stated probability against observed frequency. A lower Brier score is better.")


def _cases(run: Run) -> pd.DataFrame:
    """The headline's test slices, from far on the wrong side of their threshold to far on the right side."""
    rows, cutoffs = run.tested.select(model=run.model, repeat=1), np.ones(len(run.predictions.classes))
    by_fold = {fold.fold: one.image.cutoffs or cutoffs for fold, one in run.decisions.items() if fold.repeat == 1}
    support = rows.probabilities / np.array([by_fold.get(fold, cutoffs) for fold in rows.table["fold"]]).clip(1e-9)
    true = np.arange(len(rows.table)), rows.truth
    return rows.table.assign(belief=rows.probabilities[true], margin=support[true] / support.sum(1)).sort_values(
        "margin"
    )


def _seen_by(run: Run, cohort: Cohort | None) -> Cohort:
    """The slices as the headline's networks saw them. Only a run from disk needs to be given its cohort."""
    if run.cohort is None and cohort is None:
        raise InputError("A run from disk holds no pixels. Pass its cohort.")
    return run.cohort or run.preparation(cohort)  # type: ignore[arg-type]


def errors(page: Page, run: Run, cohort: Cohort | None = None) -> None:
    cohort = _seen_by(run, cohort)
    cases = _cases(run)
    wrong = cases["label"] != cases["predicted"]
    for name, chosen, caption in (
        ("misclassified", cases[wrong], "The most confident mistakes"),
        ("hardest-correct", cases[~wrong], "The correct slices that came closest to being wrong"),
    ):
        chosen = chosen.drop_duplicates("patient").head(CASES)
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


def follow(page: Page, run: Run) -> pd.DataFrame:
    """One typical test slice on its way through the headline. Returns every model's own probabilities for it."""
    fold, cohort, classes = run.headline_folds[0], _seen_by(run, None), run.predictions.classes
    label, cases = run.predictions.positive or classes[0], _cases(run).query("fold == @fold.fold")
    cases = cases[cases["label"] == label]
    image = cases["image"].iloc[len(cases) // 2]
    votes = (
        (run.tested.raw or run.tested).select(image=image, repeat=1).table.set_index("model")[run.predictions.columns]
    )
    rows, size = cohort.rows([image]), next(iter(run.networks(fold).values()))[0].network.size
    method = DETECTOR if run.detects else heat.METHODS[0]
    maps = ensemble_maps(run, fold, cohort, rows, [classes.index(label)], method) if heat.available() else {}
    maps = {name: found[0] for name, found in maps.items() if name in votes.index}
    pictures = [
        cohort.picture(rows[0]),
        cohort.images(size).pixels(rows)[0],
        *[cohort.images(heat.SIZE).pixels(rows)[0]] * len(maps),
    ]
    titles = ["as read", f"prepared, {size} px", *(f"{name}\np = {votes.at[name, f'p_{label}']:.2f}" for name in maps)]
    figure = galleries.gallery(pictures, titles, heats=[None, None, *maps.values()])
    page.figure(
        "one-slice", figure, f"{_name(page, image)}, a slice of {label} of middling difficulty ({run.protocol})."
    )
    return votes


def heat_maps(page: Page, run: Run, cohort: Cohort | None = None) -> None:
    """For the first fold's surest slices of each class, from the networks that never trained on them."""
    fold = run.headline_folds[0]
    cases = _cases(run)[::-1]
    cases = cases[cases["fold"] == fold.fold].drop_duplicates(["patient", "label"])
    shares = {label: 3 if label == run.predictions.positive else 1 for label in run.predictions.classes}
    chosen = pd.concat([cases[cases["label"] == label].head(share) for label, share in shares.items()]).head(CASES)
    show_heat(page, run, fold, _seen_by(run, cohort), chosen["image"].tolist(), chosen["label"].tolist())


def show_heat(
    page: Page, run: Run, fold: Fold, cohort: Cohort, images: list[str], classes: list[str], each: bool = True
) -> None:
    if not heat.available():
        page.note("The heat maps are missing: tf-keras-vis needs the TensorFlow backend.")
        return
    rows, targets = cohort.rows(images), [run.predictions.classes.index(name) for name in classes]
    maps = ensemble_maps(run, fold, cohort, rows, targets)
    shown = maps if each and len(maps) > 2 else {run.model: maps[run.model]}
    method, beside = heat_method(run), ""
    if run.detects:
        shown = {method: maps[run.model], "detector": ensemble_maps(run, fold, cohort, rows, [], DETECTOR)[run.model]}
        beside = " The detector's map shows what looks like a lesion, whatever the class."
    titles = [f"{_name(page, image)}\nheat for {name}" for image, name in zip(images, classes, strict=True)]
    figure = galleries.heat_grid(cohort.images(heat.SIZE).pixels(rows), shown, titles)
    caption = f"{method} from fold {fold.fold} ({run.protocol}). Bright marks what counts towards the class.{beside}"
    page.figure(method.split(" and ")[0].lower().replace(" ", "-"), figure, caption)
