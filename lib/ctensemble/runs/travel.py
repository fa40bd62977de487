"""Runs' scores at home, beside those that they got elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ctensemble.errors import InputError
from ctensemble.protocols import LeakFree
from ctensemble.runs.compare import Named
from ctensemble.runs.predict import EXTERNAL
from ctensemble.runs.tables import read_csv
from ctensemble.stats import summary
from ctensemble.storage.files import read_json

HOME = "at home, on unseen patients"
COLUMNS = ["run", "tested", "value", "low", "high", "n"]
AUC = "metric == 'auc' and level == 'image'"  # images, since a site's patients may be unknown, or all ill


def predicted_in(folders: Sequence[str | Path]) -> list[Path]:
    """Folders that `predict` wrote, or folders of them."""
    paths = [Path(folder).expanduser() for folder in folders]
    return [one.parent for path in paths for one in sorted([*path.glob("predict.json"), *path.glob("*/predict.json")])]


def elsewhere(runs: Named, folders: Sequence[Path]) -> tuple[pd.DataFrame, list[str]]:
    """AUCs from these `predict` folders and from the runs' own site-to-site tests; and why any folder is left out."""
    names, found, remarks = {run.info["identity"]: name for name, run in runs.items()}, [], []
    for folder in folders:
        try:
            info = read_json(folder / "predict.json")
            rows = (
                read_csv(path) if (path := folder / "metrics.csv").exists() else pd.DataFrame(columns=summary.COLUMNS)
            )
            rows = rows.query(f"{AUC} and protocol == '{EXTERNAL}'").dropna(subset="value")
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"The predictions in {folder} are incomplete or damaged: {error}") from error
        if info.get("run") not in names:
            remarks.append("were made by a run that is not on this page")
        elif rows.empty:
            remarks.append("lack new, labelled scans of each class")
        else:
            site = info.get("shown_as", f"data {info['data'][:6]}")
            found.append(rows.assign(run=names[info["run"]], tested=f"on {site}"))
    for name, run in runs.items():
        own = run.metrics[(run.metrics["model"] == run.model) & (run.metrics["protocol"] == LeakFree.name)].query(AUC)
        across = own[own["experiment"].str.fullmatch(r".+-to-.+") & ~own["experiment"].str.contains("unsegmented")]
        found += [
            own.query("experiment == 'main'").assign(run=name, tested=HOME),
            across.assign(run=name, tested=across["experiment"]),
        ]
    table = pd.concat(found)[COLUMNS].drop_duplicates(["run", "tested"])
    table = table.sort_values("tested", key=lambda tested: tested != HOME, kind="stable")
    counts = pd.Series(remarks, dtype=str).value_counts()
    return table, [
        f"Folders of predictions that are left out, since they {why}: {count}." for why, count in counts.items()
    ]
