"""One execution of a paper's notebook: its settings, its cohort, and the run folder that it ends in."""

import platform
import time
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import pandas as pd

from ctensemble import cache
from ctensemble.audit.audit import Audit
from ctensemble.audit.groups import with_groups
from ctensemble.data.cohort import Cohort
from ctensemble.data.load import load_cohort
from ctensemble.data.sample import sampled
from ctensemble.errors import InputError, unknown
from ctensemble.files import digest
from ctensemble.parameters import given_parameters, places
from ctensemble.predictions import Predictions
from ctensemble.progress import announce
from ctensemble.protocols import MAIN, PROTOCOLS, Plan
from ctensemble.recipe import load_recipe
from ctensemble.report.answer import answer, answer_table, claim
from ctensemble.report.page import Page
from ctensemble.runs.folder import OutputFolder, refuse_foreign
from ctensemble.runs.models import model_files, needed_parts
from ctensemble.runs.run import Run
from ctensemble.runs.tables import to_csv
from ctensemble.stats.summary import per_fold, summarise
from ctensemble.training.results import Fit
from ctensemble.training.runner import use_scheduler

OPTIONS = ("data", "preset", "protocol", "labels", "positive", "out", "scheduler")
LIBRARIES = ("ctensemble", "keras", "numpy", "pandas", "scikit-learn")


class Study(Page):
    """Everything that can be refused is refused here, before any training.

    `parameters` is the notebook's `globals()`, or a dictionary.
    """

    def __init__(self, name: str, parameters: Mapping[str, Any]) -> None:
        self.name, self._started = name, time.perf_counter()
        given = given_parameters(parameters, [*OPTIONS, *load_recipe(name).values])
        options = {option: given.pop(option, None) for option in OPTIONS}
        self._sources, self._labels = places(options["data"] or "phantom"), options["labels"]
        preset = options["preset"] or ("demo" if self._sources == ["phantom"] else "quick")
        early = load_recipe(name, preset, given)
        if options["protocol"] not in (None, *PROTOCOLS):
            raise unknown("protocol", options["protocol"], PROTOCOLS)
        if options["out"] is not None:
            refuse_foreign(Path(str(options["out"])).expanduser(), "run.json")
        cache.limit_bytes()

        whole = load_cohort(
            self._sources,
            labels=self._labels,
            positive=options["positive"],
            window=early.window,
            max_slices=early.max_slices,
        )
        self.recipe = recipe = load_recipe(name, preset, given, whole.known_as)
        self.cohort = sampled(with_groups(whole), recipe.values.get("sample", 0), recipe.split_seed)
        self.remarks: list[str] = []
        if len(self.cohort.table) < len(whole.table):
            self.remarks.append(
                f"This run samples whole patients: {len(self.cohort.table):,} of {len(whole.table):,} images."
            )
        protocol = options["protocol"] or ("leak-free" if whole.private else "both")
        self.protocols = PROTOCOLS[protocol]
        self.plan = Plan(recipe.folds, recipe.split_seed, recipe.repeats, recipe.holdout, recipe.validation)
        self._note_given_split(self.split(self.cohort))
        self.audit = Audit(self.cohort, Plan(recipe.folds, recipe.split_seed, 1, recipe.holdout, recipe.validation))

        self.settings = {"preset": preset, "protocol": protocol, "positive": self.cohort.positive, **recipe.values}
        identity = digest(name, self.settings, self.cohort.fingerprint)
        super().__init__(OutputFolder.of(options["out"], "run", f"{name}-{whole.name}", identity), self.cohort)
        self.device = use_scheduler(options["scheduler"])
        if self.device.warning:
            announce(self.device.warning)

    def split(self, cohort: Cohort) -> pd.DataFrame:
        return pd.concat([protocol.split(cohort, self.plan) for protocol in self.protocols], ignore_index=True)

    def _note_given_split(self, splits: pd.DataFrame) -> None:
        for protocol, used in splits.groupby("protocol")["image"].nunique().items():
            if self.plan.folds == "given" and (dropped := len(self.cohort.table) - used):
                self.remarks.append(
                    f"The given split leaks. The {protocol} protocol keeps all its test images, and leaves out "
                    f"{dropped} others that share a patient or a duplicate with a later part."
                )

    def score(self, predictions: Predictions, cohort: Cohort, splits: pd.DataFrame, model: str | None = None) -> Run:
        """The run, with its metrics. `cohort` is the one that the headline `model` trained on."""
        model = model or self.name
        if model not in predictions.select(experiment=MAIN).models:
            raise InputError(f"The predictions have no model '{model}' in the experiment '{MAIN}'.")
        headline = {"protocol": self.protocols[0].name, "experiment": MAIN, "model": model, "level": cohort.level}
        info = {"notebook": self.name, "headline": headline, "settings": self.settings, **self._facts()}
        self._trained_on = cohort
        self._run = Run(self.folder.path, info, splits, predictions, summarise(predictions), per_fold(predictions))
        return self._run

    def _facts(self) -> dict[str, Any]:
        cohort, backend = self.cohort, packages_distributions().get(self.device.backend, [])[:1]
        data = {
            "name": cohort.name,
            "known_as": cohort.known_as,
            "shown_as": "your data" if cohort.private else cohort.name,
            "sources": [str(Path(source).resolve()) if Path(source).exists() else source for source in self._sources],
            "labels": self._labels and str(Path(self._labels).resolve()),
            "fingerprint": cohort.fingerprint,
            "images": len(cohort.table),
            "classes": list(cohort.classes),
            **{fact: getattr(cohort, fact) for fact in ("positive", "synthetic", "private", "inferred")},
        }
        changes = self.recipe.changes
        return {
            "data": data,
            "claim": claim(self.name, cohort.known_as),
            "changes": changes | ({"masks": ("none", "your own")} if "masks" in changes else {}),
            "differences": self.recipe.about.get("differences", []),
            "remarks": self.remarks,
            "shortcuts": self.audit.shortcuts.astype(object)
            .where(self.audit.shortcuts.notna(), None)
            .to_dict("records"),
            "device": asdict(self.device),
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in (*LIBRARIES, *backend)},
        }

    def finish(self) -> None:
        """Write the run folder, and put the answer at the top of the notebook."""
        run, cohort = self._run, self._trained_on
        tables = {
            "splits": run.splits,
            "predictions": run.predictions.table,
            "metrics": run.metrics,
            "folds": run.folds,
        }
        self.files |= {f"{name}.csv": to_csv(table) for name, table in tables.items()}
        self.files["tables/answer.csv"] = to_csv(answer_table(run))
        parts = needed_parts(dict(run.predictions.parts), run.headline_folds, run.model)
        used = run.splits[(run.splits["protocol"] == run.protocol) & (run.splits["experiment"] == MAIN)]
        seen = cohort.table["key"].iloc[cohort.rows(used["image"][used["role"] != "test"].unique())]
        self.files |= model_files(parts, cohort, sorted(set(seen)))
        fits = {part.path: part.seconds for part in run.predictions.parts.values() if isinstance(part, Fit)}
        seconds = round(time.perf_counter() - self._started, 1)
        first = self.folder.earlier().get("timings", {}).get("first_seconds", seconds)
        run.info["timings"] = {
            "seconds": seconds,
            "first_seconds": first,
            "training_seconds": round(sum(fits.values()), 1),
        }
        self.publish(answer(run, self.qualified("")), run.info)
