"""Sections that every notebook shows in the same way."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ctensemble.audit.audit import Audit
from ctensemble.data.cohort import VIEW, Cohort
from ctensemble.errors import InputError
from ctensemble.figures import curves, galleries
from ctensemble.figures.style import panels
from ctensemble.models import heat
from ctensemble.predictions import Predictions
from ctensemble.readers.selection import spread
from ctensemble.report import tables
from ctensemble.report.page import Page
from ctensemble.runs.run import Run
from ctensemble.runs.scoring import NO_GRADIENTS, ensemble_maps, heat_meaning, heat_method, heat_methods
from ctensemble.stats.results import Results

CASES = 6


def short_audit(page: Page, audit: Audit) -> None:
    page.table("counts", audit.counts, "The cohort.")
    if len(shortcuts := audit.shortcuts[audit.shortcuts["protocol"].isin(page.facts)]):
        page.table("shortcuts", tables.wide(shortcuts), "Baselines that cannot see disease, scored on images.")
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
    pictures = [galleries.fitted(cohort.picture(row), VIEW) for row in chosen.index]
    masks = [cohort.lungs[key] for key in chosen["key"] if cohort.lungs]
    titles = (chosen["label"] + "\n" + chosen["site"]).tolist()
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
    figure = curves.confusions(shown, min(5, max(2, len(shown) // len(run.predictions.protocols))))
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
        titles = [f"{_name(page, row.image)}\n{row.label}\np = {row.belief:.2f}" for row in chosen.itertuples()]
        pictures = cohort.views(cohort.rows(chosen["image"]))
        page.figure(
            name,
            galleries.gallery(pictures, titles),
            f"{caption} ({run.protocol}), with the true class and its probability.",
        )


def _name(page: Page, image: str) -> str:
    name = page.pseudonyms.name("image", image)
    return name if len(name) <= 20 else f"…{name[-19:]}"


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
    methods = heat_methods(run)[:1]
    maps = ensemble_maps(run, fold, cohort, rows, [classes.index(label)], *methods) if methods else {}
    maps = {name: found[0] for name, found in maps.items() if name in votes.index}
    pictures = [cohort.picture(rows[0]), cohort.images(size).pixels(rows)[0], *cohort.views(rows) * len(maps)]
    titles = [
        "as read",
        f"prepared, and stretched to {size} px",
        *(f"{name}\np = {votes.at[name, f'p_{label}']:.2f}" for name in maps),
    ]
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
    shown: dict[str, np.ndarray] = {}
    cohort, meanings = _seen_by(run, cohort), []
    rows, targets = cohort.rows(chosen["image"]), [run.predictions.classes.index(name) for name in chosen["label"]]
    for method in heat_methods(run)[: 1 + run.detects][::-1]:
        maps, name = ensemble_maps(run, fold, cohort, rows, targets, method), heat_method(run, method)
        shown |= {name: maps[run.model]} if run.detects else maps if len(maps) > 2 else {run.model: maps[run.model]}
        meanings.append(heat_meaning(run, method))
    if not heat.available():
        page.note(NO_GRADIENTS)
    if shown:
        titles = [f"{_name(page, row.image)}\n{row.label}" for row in chosen.itertuples()]
        figure = galleries.heat_grid(cohort.views(rows), shown, titles)
        caption = f"Test slices of fold {fold.fold} ({run.protocol}), with their true class. {' '.join(meanings)}"
        page.figure(heat_method(run).split(" and ")[0].lower().replace(" ", "-"), figure, caption)
