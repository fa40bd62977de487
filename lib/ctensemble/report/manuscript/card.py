"""A model card. It names no patient or path, so it can travel with an export."""

import re
from collections.abc import Iterator

from ctensemble.report import findings, html
from ctensemble.report.manuscript import methods
from ctensemble.report.manuscript.references import References
from ctensemble.report.verdict import cautions, verdict, where_tested
from ctensemble.runs.run import Run
from ctensemble.wording import counted, joined

Card = dict[str, list[str]]  # statements under their headings


def model_card(run: Run) -> Card:
    data, cited = run.info["data"], References()
    model = [
        f"{run.model} is the mean of the models of {len(run.headline_folds)} folds." * (len(run.headline_folds) > 1),
        *methods.model(run, cited),
        f"It was made with ctensemble {run.info['versions']['ctensemble']}"
        + f" on {run.info.get('date')}" * ("date" in run.info)
        + ".",
    ]
    card = {
        "Model": model,
        "Intended use": [
            f"Research on telling {joined(data['classes'])} apart in axial CT, on scans like its training data.",
            html.NOT_A_DEVICE,
        ],
        "Input": list(methods.preprocessing(run)),
        "Output": list(_output(run)),
        "Data": list(_data(run)),
        "Performance": [
            verdict(run, where_tested(run)),
            "Each patient was scored by one fold's model; the mean of the folds has had no test of its own."
            * (len(run.headline_folds) > 1 and bool(run.decisions)),
            *findings.against_baseline(run),
            findings.against_members(run),
        ],
        "Limits": [
            *cautions(run),
            html.SYNTHETIC * (data["known_as"] == "phantom"),
            "These scores are from the sources that it trained on. At another site, scanner or prevalence, its "
            "ranking, calibration and threshold must be checked again.",
            "It has no class for other diseases. Its fairness across groups of patients is not established.",
        ],
        "References": cited.lines,
    }
    return {heading: list(filter(None, lines)) for heading, lines in card.items() if lines}


def _output(run: Run) -> Iterator[str]:
    yield "A probability of each class, for each slice and each patient."
    if thresholds := run.info.get("thresholds"):
        limits = joined(f"{value:.3g} for {level}s" for level, value in thresholds.items())
        yield f"It calls {run.predictions.positive} from {limits}, aiming at {run.aim}."
    else:
        yield f"It calls the class that is {'highest over its prevalence' if run.decisions else 'most probable'}."


def _data(run: Run) -> Iterator[str]:
    data, tested = run.info["data"], run.headline.table.drop_duplicates(run.level)["label"].value_counts()
    source = "a private cohort" if data["private"] else data["name"]
    people = "inferred group" if data["inferred"] else "patient"
    count = run.headline_splits["group" if data["inferred"] else "patient"].nunique()
    yield f"It was developed on {source}: {counted(data['images'], 'slice')} of {counted(count, people)}."
    yield f"The tested {run.level}s: {joined(f'{count:,} {name}' for name, count in tested.items())}."


def as_markdown(title: str, card: Card) -> str:
    parts = [
        f"## {heading}\n\n" + "\n".join(f"- {_as_text(line)}" for line in lines) for heading, lines in card.items()
    ]
    return "\n\n".join([f"# {_as_text(title)}", *parts]) + "\n"


def _as_text(text: str) -> str:
    """So that a class's name cannot be markup. An underscore inside a word is none."""
    return re.sub(r"[\\`*<>&$~|]|(?<!\w)_|_(?!\w)|(?<=\])\(", r"\\\g<0>", " ".join(text.split()))


def as_html(card: Card) -> str:
    return "".join(f"<h4>{heading}</h4>{html.bullets(lines)}" for heading, lines in card.items())
