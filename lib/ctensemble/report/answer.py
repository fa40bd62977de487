"""The top of a paper's report: its published figure, ours under its protocol, and ours leak-free."""

from pathlib import Path
from typing import Any

import pandas as pd

from ctensemble.library import paper_folder
from ctensemble.recipe import SCHEDULE, WHOLE_RUN, Recipe
from ctensemble.report import html
from ctensemble.report.page import Page
from ctensemble.report.tables import score_text
from ctensemble.runs.making import run_files
from ctensemble.runs.run import Run
from ctensemble.runs.tables import to_csv

CAVEAT = (
    "Brackets are 95% intervals from a bootstrap over groups of patients. They leave out the variance of retraining."
)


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


def publish_run(page: Page, run: Run, seconds: float | None = None) -> None:
    folder, files = run_files(run, seconds)
    files["tables/answer.csv"] = to_csv(answer_table(run))
    page.publish(folder, answer(run, page.qualified("")), run.info, files)


def answer_table(run: Run) -> pd.DataFrame:
    data, paper, rows = run.info["data"], run.info["claim"], []
    if paper:
        rows.append({"figure": "Published", "data": paper["data"], "accuracy": f"{paper['accuracy']:.4f}"})
    metrics = ["accuracy", "auc"] if data["positive"] else ["accuracy", "balanced_accuracy", "auc"]
    for protocol in sorted(run.predictions.protocols, reverse=True):
        scores = {metric: run.score(metric, protocol=protocol) for metric in metrics}
        rows.append(
            {
                "figure": "Ours, leak-free" if protocol == "leak-free" else "Ours, published protocol",
                "data": data["shown_as"],
            }
            | {metric: score_text(score) for metric, score in scores.items()}
            | {"n": f"{scores['auc']['n']:,.0f} {run.level}s"}
        )
    return pd.DataFrame(rows).fillna("")


def answer(run: Run, caption: str) -> str:
    info, auc, accuracy = run.info, run.score("auc"), run.score("accuracy")
    who = "inferred groups" if info["data"]["inferred"] else "patients"
    where = (
        f"On {who} that it has never seen"
        if run.protocol == "leak-free"
        else "Under the published protocol, which leaks"
    )
    verdict = (
        f"{where}, {run.model} reaches accuracy {accuracy['value']:.1%} ({accuracy['low']:.1%} to "
        f"{accuracy['high']:.1%}) and AUC {score_text(auc)}."
    )
    notes = [_against_shortcuts(run)] if info["shortcuts"] and run.protocol == "leak-free" else []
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
        f'<h2>The answer</h2><p style="font-size:1.15em"><strong>{html.escape(verdict)}</strong></p>'
        + html.table(answer_table(run), f"{caption} {CAVEAT}".strip())
        + html.bullets(notes)
    )


def _against_shortcuts(run: Run) -> str:
    rows = [row for row in run.info["shortcuts"] if row["metric"] == "auc" and row["protocol"] == run.protocol]
    best, ours = max(rows, key=lambda row: row["value"]), run.score("auc", level="image")["value"]
    return (
        f"On images, its AUC of {ours:.3f} {'beats' if ours > best['value'] else 'does not beat'} the best baseline "
        f"that cannot see disease ({best['model']}, {best['value']:.3f})."
    )


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_shown(own)}" + f" for {member}" * (member != "default") for member, own in value.items())
    return (", ".join(map(str, value)) or "none") if isinstance(value, list) else str(value)
