"""Opening the pages of the notebooks that are not a paper's: audit, compare and explore."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from ctensemble import library
from ctensemble.audit.audit import Audit
from ctensemble.data.groups import with_groups
from ctensemble.data.load import load_cohort
from ctensemble.errors import InputError
from ctensemble.parameters import given_parameters, places
from ctensemble.protocols import Plan
from ctensemble.recipe import READING, WHOLE_RUN
from ctensemble.report import html
from ctensemble.report.page import Page
from ctensemble.report.tables import score_text
from ctensemble.runs.compare import Named, choose_in_each_fold, data_name, open_runs, sweeps
from ctensemble.runs.folder import Files, OutputFolder
from ctensemble.runs.run import Run, load_run
from ctensemble.runs.tables import to_csv
from ctensemble.runs.travel import HOME, elsewhere, predicted_in
from ctensemble.settings import like
from ctensemble.storage.files import digest
from ctensemble.wording import counted, joined


class AuditPage(Page):
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        library.enter_project()
        settings = {name: WHOLE_RUN[name] for name in ("folds", "split_seed", *READING)}
        given = given_parameters(parameters, ["data", "labels", "positive", "out"], settings)
        settings |= {name: like(name, given[name], value) for name, value in settings.items() if name in given}
        reading = {name: settings[name] for name in READING if name in given}
        cohort = load_cohort(
            places(given.get("data", "phantom")),
            labels=given.get("labels") and library.typed_path(given["labels"]),
            positive=given.get("positive"),
            **reading,
        )
        self.cohort = cohort = with_groups(cohort)
        self.audit = Audit(cohort, Plan(settings["folds"], settings["split_seed"]), across_sites=True)
        identity = digest(settings, cohort.positive, cohort.fingerprint)
        self.folder = OutputFolder.of(given.get("out"), "audit", f"audit-{cohort.name}", identity)
        super().__init__("Audit", cohort, namespace=parameters)

    def finish(self) -> None:
        table, findings = (
            self.cohort.table[["image", "label", "patient", "group", "site", "split"]],
            self.audit.findings,
        )
        files: Files = {"cohort.csv": to_csv(table), "metrics.csv": to_csv(self.audit.shortcuts)}
        self.publish(self.folder, html.heading("Findings") + html.bullets(findings), {"findings": findings}, files)


def phantom_runs() -> list[str]:
    """Whatever data and folder the papers' notebooks were edited to name."""
    from ctensemble.report.execute import execute  # papermill takes seconds to import in a kernel

    parameters = dict.fromkeys(("labels", "positive", "out", "scheduler")) | {"data": "phantom", "preset": "demo"}
    return [str(execute(library.find_notebook(name), parameters).parent) for name in library.papers()]


class ComparePage(Page):
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        library.enter_project()
        given = given_parameters(parameters, ["runs", "out"])
        folders = places(given["runs"]) if "runs" in given else phantom_runs()
        self.runs: Named = open_runs(folders)
        self.travels, self.left_out = elsewhere(self.runs, predicted_in(folders))
        facts = [run.info for run in self.runs.values()]
        self.folder = OutputFolder.of(
            given.get("out"),
            "compare",
            "compare",
            digest(sorted(info["identity"] for info in facts), sorted(self.travels["value"])),
        )
        super().__init__("Runs", banner=_on_synthetic(self.runs), namespace=parameters)

    @cached_property
    def sweeps(self) -> list[tuple[Named, pd.DataFrame, pd.DataFrame]]:
        """Each one's variants, its folds' choices among them, and the test metrics of those."""
        return [(variants, *choose_in_each_fold(variants)) for variants in sweeps(self.runs)]

    def _to_report(self) -> Iterator[str]:
        for variants, _, metrics in self.sweeps:
            first, [auc] = next(iter(variants.values())), metrics[metrics["metric"] == "auc"].to_dict("records")
            yield (
                f"The figure to report for the {len(variants)} variants of {first.info['notebook']} on "
                f"{data_name(first)} is AUC {score_text(auc)}, for {counted(auc['n'], first.level)}. Each fold "
                "chose its variant on its own validation rows; the best line below would be a choice on the test."
            )

    def finish(self) -> None:
        lines = [
            f"{name}: {run.protocol} AUC {score_text(run.score())} for {counted(run.score()['n'], run.level)}, on "
            + data_name(run)
            + " (inferred groups)" * run.info["data"]["inferred"]
            for name, run in self.runs.items()
        ]
        away = self.travels[self.travels["tested"] != HOME].to_dict("records")
        lines += [f"{row['run']}: AUC {score_text(row)} for images, {row['tested']}" for row in away]
        answer = html.heading("The answer") + "".join(map(html.lead, self._to_report())) + html.bullets(lines)
        self.publish(self.folder, answer, {"runs": list(self.runs)})


def _on_synthetic(runs: Named) -> str:
    if all(run.info["data"]["known_as"] == "phantom" for run in runs.values()):
        return html.SYNTHETIC
    names = [name for name, run in runs.items() if run.info["data"]["synthetic"]]
    return f"Synthetic data is in {joined(names)}. The other data is real." if names else ""


class ExplorePage(Page):
    def __init__(self, parameters: Mapping[str, Any], example: Callable[[], Run] | None = None) -> None:
        """`example` makes a run, if the parameters name none."""
        library.enter_project()
        given = given_parameters(parameters, ["run", "data", "out"], ["trust"])
        if "run" in given:
            self.run = load_run(library.typed_path(given["run"]), like("trust", given.get("trust", False), False))
        elif example and "data" not in given:
            self.run = example()
        else:
            raise InputError("Set `run` to the run folder to explore.")
        self.sources = places(given["data"]) if "data" in given else None
        self.folder = OutputFolder.of(given.get("out"), "explore", "explore", self.run.info["identity"])
        super().__init__("Explore", banner=_on_synthetic({self.run.model: self.run}), namespace=parameters)

    def finish(self) -> None:
        self.publish(self.folder, html.note(f"Exploring {self.run.model} on {data_name(self.run)}."), {})
