"""The top of a paper's report: its published figure, ours under its protocol, and ours leak-free."""

from pathlib import Path
from typing import Any

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.library import paper_folder
from ctensemble.progress import announce
from ctensemble.recipe import SCHEDULE, WHOLE_RUN, Recipe
from ctensemble.report import clinical, findings, html
from ctensemble.report.manuscript.section import for_a_manuscript
from ctensemble.report.page import Page
from ctensemble.report.tables import score_text
from ctensemble.report.verdict import CAVEAT, cautions, opening, verdict, where_tested
from ctensemble.runs.making import run_files
from ctensemble.runs.run import Run
from ctensemble.runs.tables import to_csv


def published(paper: str | Path) -> pd.DataFrame:
    """`published.csv`: what the paper reports, for its own models and those that it compares with."""
    path = (paper_folder(paper) if isinstance(paper, str) else paper) / "published.csv"
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=["table", "data", "model", "accuracy"])


def published_table(paper: str | Path, table: str) -> pd.DataFrame:
    rows = published(paper)
    rows = rows[rows["table"] == table].drop(columns="table").dropna(axis=1, how="all").convert_dtypes()
    return rows.assign(**rows.select_dtypes("Float64").map("{:g}".format, na_action="ignore"))


def claim(paper: Path, data: str) -> dict[str, Any] | None:
    """The paper's headline on this data, or else on the first data that it reports."""
    rows = published(paper)
    rows = rows[rows["table"] == "headline"].sort_values("data", key=lambda names: names != data, kind="stable")
    return {"data": rows["data"].iloc[0], "accuracy": float(rows["accuracy"].iloc[0])} if len(rows) else None


def settings_table(recipe: Recipe) -> pd.DataFrame:
    """The settings in force: the paper's own, then those that every recipe has."""
    names = sorted(recipe.values, key=lambda name: name in WHOLE_RUN | SCHEDULE)
    rows = [(key, _shown(recipe.values[key]), _shown(recipe.paper[key]) * (key in recipe.changes)) for key in names]
    return pd.DataFrame(rows, columns=["setting", "in force", "the paper's, if it differs"])


def publish_run(page: Page, run: Run, cohort: Cohort, seconds: float | None = None) -> None:
    """`cohort` is as it was read, before a notebook set any slice aside."""
    if f"tables/{clinical.DECISION}.csv" not in page.blocks:  # no notebook has to know of it
        clinical.decisions(page, run)
    announce("\n".join([verdict(run, where_tested(run)), *cautions(run)]))
    folder, files = run_files(run, seconds)
    files["tables/answer.csv"] = to_csv(answer_table(run))
    earlier = dict(page.blocks)
    for_a_manuscript(page, run, cohort, files)
    page.publish(folder, answer(run, page.qualified("")), run.info, files)
    page.blocks = earlier  # the next run gets a manuscript of its own


def answer_table(run: Run) -> pd.DataFrame:
    """The headline first. The papers count images, so the rows that are to be compared with them do."""
    data, paper, rows = run.info["data"], run.info["claim"], []
    metrics = ["auc", *(["sensitivity", "specificity"] if data["positive"] else ["balanced_accuracy"]), "accuracy"]
    shown = [(run.protocol, run.level), *((protocol, "image") for protocol in sorted(run.predictions.protocols))]
    for protocol, level in dict.fromkeys(shown):
        scores = {metric: run.score(metric, protocol=protocol, level=level) for metric in metrics}
        figure = "Ours, leak-free" if protocol == "leak-free" else "Ours, published protocol"
        row = {"figure": figure, "data": data["shown_as"], "n": f"{scores['auc']['n']:,.0f} {level}s"}
        rows.append(row | {metric: score_text(score) for metric, score in scores.items()})
    if paper:
        rows.append({"figure": "Published", "data": paper["data"], "accuracy": f"{paper['accuracy']:.4f}"})
    return pd.DataFrame(rows).fillna("")


def answer(run: Run, caption: str) -> str:
    info, notes = run.info, [*findings.against_baseline(run), *filter(None, [findings.against_members(run)])]
    notes += [*findings.operating_point(run), *findings.gap(run)]
    if info["claim"] and info["claim"]["data"] != info["data"]["known_as"]:
        notes.append(
            f"The published figure is for other data ({info['claim']['data']}), so it is no target for this run."
        )
    changes = "; ".join(
        f"{name} {_shown(here)} (paper: {_shown(there)})" for name, (there, here) in info["changes"].items()
    )
    if preset := info["settings"].get("preset"):
        changed = (
            f"Changed from the paper preset: {changes}." if changes else "No setting differs from the paper preset."
        )
        notes.append(f"Preset {preset}. {changed}")
    notes.append(f"Members: {', '.join(run.members)}." + f" Rule: {run.rule}." * bool(run.rule))
    if info["differences"]:
        notes.append(f"Different from the paper in every preset: {'; '.join(info['differences'])}.")
    device = info["device"]
    notes += [
        *info["remarks"],
        f"Device: {device['name']}; {device['backend']}, {device['precision']}. {device['warning']}",
    ]
    return (
        opening(run, where_tested(run))
        + html.table(answer_table(run), f"{caption} {CAVEAT}".strip())
        + html.bullets(notes)
    )


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_shown(own)}" + f" for {member}" * (member != "default") for member, own in value.items())
    return (", ".join(map(str, value)) or "none") if isinstance(value, list) else str(value)
