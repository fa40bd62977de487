"""The report's last section, and its files."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.figures.flow import flow
from ctensemble.report import html
from ctensemble.report.manuscript import card
from ctensemble.report.manuscript.methods import methods
from ctensemble.report.manuscript.participants import characteristics, flow_of
from ctensemble.report.page import Page
from ctensemble.runs.run import Run

METHODS, CARD = "manuscript/methods.txt", "manuscript/model-card.md"


def for_a_manuscript(page: Page, run: Run, cohort: Cohort, files: Collection[str]) -> None:
    """`files` are the run's others."""
    page.heading("For a manuscript")
    page.note("Plots are in figures/ as SVG and PNG, and slices at 300 dpi. Check each statement before you use it.")
    page.figure("flow", flow(flow_of(run, cohort)), "Who was included, and who was left out.")
    unit = "scans" if cohort.inferred else "patients"
    page.table("cohort", characteristics(run, cohort), f"The analysed {unit} by class.")

    paragraph, references = methods(run)
    markup = html.folded(f"Methods, also in {METHODS}.", html.note(paragraph) + html.bullets(references))
    page.show(METHODS, markup, {METHODS: "\n".join([paragraph, "", *references, ""])})
    facts = card.model_card(run)
    markup = html.folded(f"Model card, also in {CARD}.", card.as_html(facts))
    page.show(CARD, markup, {CARD: card.as_markdown(f"Model card: {run.model}", facts)})

    written = {"run.json", *files, *(name for block in page.blocks.values() for name in block.files)}
    caption = "What CLAIM 2024 and TRIPOD+AI ask for, by their item numbers, and where this run has it."
    page.table("checklist", checklist(written), caption)


def checklist(written: Collection[str]) -> pd.DataFrame:
    """It points only to files that this run has."""
    items = pd.read_csv(Path(__file__).with_name("checklist.csv"), dtype=str, keep_default_na=False)
    found = items["files"].map(lambda names: ", ".join(name for name in names.split() if name in written))
    authors = items["authors"].mask((found == "") & (items["otherwise"] != ""), items["otherwise"])
    numbers = {name: items[name].str.replace(" ", ", ") for name in ("CLAIM 2024", "TRIPOD+AI")}
    return pd.DataFrame({"topic": items["topic"], **numbers, "this run has": found, "only you can give": authors})
