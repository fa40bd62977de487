"""Opening the pages of the notebooks that are not a paper's: audit, compare and explore."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ctensemble import library
from ctensemble.audit.audit import Audit
from ctensemble.audit.groups import with_groups
from ctensemble.compare import Named, data_name, open_runs
from ctensemble.data.load import load_cohort
from ctensemble.files import digest
from ctensemble.parameters import given_parameters, like, places
from ctensemble.protocols import Plan
from ctensemble.recipe import SHARED
from ctensemble.report import html
from ctensemble.report.page import Page
from ctensemble.report.tables import with_interval
from ctensemble.runs.folder import OutputFolder
from ctensemble.runs.run import Run, load_run
from ctensemble.runs.tables import to_csv


class AuditPage(Page):
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        settings = {name: SHARED[name] for name in ("folds", "split_seed", "window", "max_slices")}
        given = given_parameters(parameters, ["data", "labels", "positive", "out", *settings])
        settings |= {name: like(name, given[name], value) for name, value in settings.items() if name in given}
        reading = {name: settings[name] for name in ("window", "max_slices")}
        cohort = load_cohort(
            places(given.get("data", "phantom")), labels=given.get("labels"), positive=given.get("positive"), **reading
        )
        self.cohort = cohort = with_groups(cohort)
        self.audit = Audit(cohort, Plan(settings["folds"], settings["split_seed"]), across_sites=True)
        identity = digest(settings, cohort.positive, cohort.fingerprint)
        super().__init__(OutputFolder.of(given.get("out"), "audit", f"audit-{cohort.name}", identity), cohort)

    def finish(self) -> None:
        self.files["cohort.csv"] = to_csv(self.cohort.table[["image", "label", "patient", "group", "site", "split"]])
        self.files["metrics.csv"] = to_csv(self.audit.shortcuts)
        self.publish("<h2>Findings</h2>" + html.bullets(self.audit.findings), {"findings": self.audit.findings})


def phantom_runs(names: Sequence[str]) -> list[str]:
    from ctensemble.execute import execute

    return [str(execute(library.find_notebook(name), {}).parent) for name in names]


class ComparePage(Page):
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        given = given_parameters(parameters, ["runs", "out"])
        self.runs: Named = open_runs(places(given["runs"]) if "runs" in given else phantom_runs(library.papers()))
        facts = [run.info for run in self.runs.values()]
        folder = OutputFolder.of(
            given.get("out"), "compare", "compare", digest(sorted(info["identity"] for info in facts))
        )
        super().__init__(folder, synthetic=any(info["data"]["synthetic"] for info in facts))

    def overview(self, runs: Named) -> pd.DataFrame:
        rows = []
        for name, run in runs.items():
            claim, timings = run.info["claim"], run.info["timings"]
            row = {"run": name, "preset": run.info["settings"]["preset"], "level": run.level}
            row["the paper's accuracy"] = f"{claim['accuracy']:.4f} on {claim['data']}" if claim else ""
            for protocol, metric in ("published", "accuracy"), ("leak-free", "accuracy"), ("leak-free", "auc"):
                score = run.score(metric, protocol=protocol) if protocol in run.predictions.protocols else None
                row[f"ours, {protocol}: {metric}"] = (
                    "" if score is None else with_interval(*score[["value", "low", "high"]])
                )
            rows.append(
                row
                | {
                    "run, min": f"{timings['first_seconds'] / 60:.1f}",
                    "training, min": f"{timings['training_seconds'] / 60:.1f}",
                }
            )
        return pd.DataFrame(rows)

    def finish(self) -> None:
        lines = [
            f"{name}: {run.protocol} accuracy {with_interval(*run.score('accuracy')[['value', 'low', 'high']])} on "
            + data_name(run)
            + " (inferred groups)" * run.info["data"]["inferred"]
            for name, run in self.runs.items()
        ]
        self.publish("<h2>The answer</h2>" + html.bullets(lines), {"runs": list(self.runs)})


class ExplorePage(Page):
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        given = given_parameters(parameters, ["run", "data", "out"])
        self.run: Run = load_run(str(given["run"]) if "run" in given else phantom_runs(library.papers()[:1])[0])
        self.sources = places(given["data"]) if "data" in given else None
        folder = OutputFolder.of(given.get("out"), "explore", "explore", self.run.info["identity"])
        super().__init__(folder, synthetic=self.run.info["data"]["synthetic"])

    def finish(self) -> None:
        self.publish(html.note(f"Exploring {self.run.model} on {data_name(self.run)}."), {})
