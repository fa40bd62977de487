"""From predictions to a Run, and from a Run to its files."""

import platform
from dataclasses import asdict
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from ctensemble.calls import Aim
from ctensemble.clinical.questions import Questions
from ctensemble.data.cohort import Cohort
from ctensemble.decisions.choosing import applied, decide, prevalences
from ctensemble.ensembles import Fusion
from ctensemble.errors import InputError, unknown
from ctensemble.familiar.looks import learn_looks
from ctensemble.familiar.recognition import telling_hashes
from ctensemble.predictions import Predictions
from ctensemble.progress import announce
from ctensemble.protocols import MAIN, LeakFree, as_published
from ctensemble.runs.evidence import peaks, tested_maps
from ctensemble.runs.folder import Files, OutputFolder
from ctensemble.runs.models import ModelFiles, Preparation, needed_parts
from ctensemble.runs.rules import own_code
from ctensemble.runs.run import Run, trained_rows
from ctensemble.runs.tables import to_csv
from ctensemble.stats.summary import per_fold, summarise
from ctensemble.storage.files import digest
from ctensemble.training.job import versions
from ctensemble.training.results import Fit
from ctensemble.training.runner import training_device

NO_RECIPE: dict[str, Any] = {"claim": None, "changes": {}, "differences": [], "remarks": [], "shortcuts": []}


def new_run(
    name: str,
    predictions: Predictions,
    model: str,
    out: object,
    facts: dict[str, Any],
    whole: Cohort | None = None,
    aim: Aim = Aim(),
    questions: Questions = Questions(),
) -> Run:
    """Its identity is what was fitted on what. Its preprocessing is that of the headline's own fits."""
    predictions = predictions.raw or predictions
    main = predictions.select(experiment=MAIN)
    if model not in main.models:
        raise unknown("headline model", model, main.models)
    protocol = LeakFree.name if LeakFree.name in main.protocols else main.protocols[0]
    folds = [fold for fold, _ in main.select(protocol=protocol, model=model).folds()]
    parts = needed_parts(predictions.parts, folds, model)
    fits = {member: fit for (_, member), fit in parts.items() if isinstance(fit, Fit)}
    cohorts = [fit.cohort for fit in parts.values() if isinstance(fit, Fit)]
    steps = {(one.reading, one.preprocessing, one.segmenter and one.segmenter.path) for one in cohorts if one}
    if len(steps) != 1 or (cohort := cohorts[0]) is None:
        raise InputError(f"The members of {model} must be trained here, on slices that were all prepared alike.")
    whole = whole or cohort.originals
    rules = [(part.rule, own_code(part.estimator)) for part in parts.values() if isinstance(part, Fusion)]
    for problem in {code.problem for _, code in rules} - {""}:
        announce(f"`predict` cannot use this rule from disk: {problem}")

    labels = whole.table.set_index("image")["label"]
    decided, decisions = decide(predictions, prevalences(predictions, labels), aim)
    own = {(fold, model): decisions[fold, model] for fold in folds if (fold, model) in decisions}
    every_role = main.select(protocol=protocol, model=model).with_crossed()

    identity = digest(
        [name, model, facts["settings"], whole.fingerprint, repr(cohort.preprocessing), questions.content],
        [[fit.network.to_json(), fit.network.code.source, fit.schedule] for fit in fits.values()],
        [(rule, code.source) for rule, code in rules],
        *(_in_any_order(table) for table in (predictions.splits, decided.table)),
    )
    device = training_device()
    heads = [head for fit in fits.values() for head in fit.network.heads if len(fit.network.heads) > 1]
    info = (
        NO_RECIPE
        | facts
        | {
            "notebook": name,
            "identity": identity,
            "date": date.today().isoformat(),
            "headline": {"protocol": protocol, "experiment": MAIN, "model": model, "level": cohort.level},
            "aim": aim.given,
            "members": [member for member in dict.fromkeys([*fits, *heads]) if member in main.models],
            "data": _data_facts(whole),
            "device": asdict(device),
            "versions": {"python": platform.python_version()} | versions(device.backend),
        }
    )
    used = trained_rows(predictions.splits, protocol)
    rows = np.unique(cohort.rows(cohort.table["original"].iloc[cohort.rows(used["image"])]))
    validation = used["image"][used["role"] == "validation"]
    run = Run(
        info,
        decided,
        summarise(decided),
        OutputFolder.of(out, "run", f"{name}-{whole.name}", identity).path,
        per_fold(decided),
        Preparation(cohort.reading, cohort.preprocessing, cohort.segmenter),
        sorted(set(cohort.table["key"].iloc[rows])),
        telling_hashes(cohort.thumbnails[rows], cohort.table["group"].iloc[rows]),
        learn_looks(cohort, rows, cohort.table["original"].iloc[cohort.rows(validation)]),
        {fold: decision for (fold, _), decision in own.items()},
        cohort,
        questions,
        applied(every_role, own) if own else None,
    )
    index = predictions.positive_index
    info["thresholds"] = {level: one[index] for level, one in run.cutoffs.items() if one and index is not None}
    return run


def _in_any_order(table: pd.DataFrame) -> int:
    return int(pd.util.hash_pandas_object(table, index=False).sum())


def _data_facts(cohort: Cohort) -> dict[str, Any]:
    plain = "name", "known_as", "fingerprint", "classes", "positive", "synthetic", "private", "inferred"
    shown = "your data" if cohort.private else cohort.name
    return (
        {fact: getattr(cohort, fact) for fact in plain}
        | cohort.found_at
        | {"shown_as": shown, "images": len(cohort.table), "known_sets": sorted(set(cohort.sources.values()) - {""})}
    )


def run_files(run: Run, seconds: float | None) -> tuple[OutputFolder, Files]:
    folder = OutputFolder(run.folder, "run.json", run.info["identity"])
    fits = {part.path: part.seconds for part in run.predictions.parts.values() if isinstance(part, Fit)}
    seconds = sum(fits.values()) if seconds is None else seconds
    run.info["timings"] = {
        "seconds": round(seconds, 1),
        "first_seconds": folder.earlier().get("timings", {}).get("first_seconds", round(seconds, 1)),
        "training_seconds": round(sum(fits.values()), 1),
    }
    predictions, raw = run.predictions, run.predictions.raw or run.predictions
    calibrated = [protocol for protocol in raw.protocols if not as_published(protocol)]
    tables = {"splits": run.splits, "predictions": predictions.table, "metrics": run.metrics, "folds": run.folds}
    tables |= {f"{level}s": predictions.at(level).table for level in predictions.levels[1:]}
    tables["uncalibrated"] = raw.select(protocol=calibrated).with_crossed().table
    if run.detects and run.cohort:
        tested, maps = tested_maps(run)
        tables["peaks"] = peaks(run.cohort, tested["image"], maps)
    facts: dict[str, Any] = {"seen": run.seen, "hashes": run.hashes, "looks": run.looks and asdict(run.looks)}
    facts["decisions"] = run.listed_decisions
    models = ModelFiles().of(needed_parts(predictions.parts, run.headline_folds, run.model), run.preparation, facts)
    return folder, models | {f"{name}.csv": to_csv(table) for name, table in tables.items()}
