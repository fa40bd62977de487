"""`export`: the headline's networks as Keras files, with its rules, calls and preprocessing."""

from collections import defaultdict
from dataclasses import asdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ctensemble.ensembles import Fusion
from ctensemble.errors import InputError
from ctensemble.exports.readme import readme
from ctensemble.exports.rows import keeping_rows
from ctensemble.models.interchange import save_onnx
from ctensemble.models.portable import OneFold, save_member
from ctensemble.progress import announce, bar
from ctensemble.protocols import MAIN
from ctensemble.readers.pictures import resize
from ctensemble.readers.selection import to_bytes
from ctensemble.report.manuscript.card import as_markdown, model_card
from ctensemble.runs.folder import Files, OutputFolder
from ctensemble.runs.format1 import Refitted
from ctensemble.runs.models import ModelFiles, needed_parts, safe_name
from ctensemble.runs.run import Run
from ctensemble.runs.tables import to_csv
from ctensemble.sources.phantom import Phantom
from ctensemble.storage.files import digest
from ctensemble.training.results import Fit
from ctensemble.wording import joined

OF_THE_RUN = ("notebook", "headline", "aim", "thresholds", "members", "versions", "date")
OF_THE_DATA = ("classes", "positive", "known_as")


def write_export(run: Run, out: object, accept_rows: bool, onnx: bool) -> Path:
    folder = OutputFolder.of(out, "export", f"export-{run.model}", digest("export", run.info["identity"]))
    run.check_models()
    parts = needed_parts(run.predictions.parts, run.headline_folds, run.model)
    rows = _rows_kept([part.estimator for part in parts.values() if isinstance(part, Fusion)], accept_rows)
    facts = {"looks": run.looks and asdict(run.looks), "decisions": run.listed_decisions}
    fits = [part for part in (*parts.values(), run.preparation.segmenter) if isinstance(part, Fit)]
    with TemporaryDirectory() as scratch:
        exported = KerasFiles(fits, Path(scratch), onnx)
        files: Files = exported.of(parts, run.preparation, facts)
        data = run.info["data"]
        info = {name: run.info[name] for name in OF_THE_RUN if name in run.info}
        info["data"] = {name: data[name] for name in OF_THE_DATA}
        info["data"]["shown_as"] = "private data" if data["private"] else data["name"]
        info |= {"networks": exported.networks, "rules_with_rows": rows}
        scores = run.metrics.query("protocol == @run.protocol and model == @run.model")
        files["metrics.csv"] = to_csv(scores[scores["experiment"] == MAIN])
        files["model-card.md"] = as_markdown(f"Model card: {run.model}", model_card(run))
        files["README.md"] = readme(run, info, any(name.endswith(".py") for name in files))
        folder.write(files, info)
    return folder.path


def _rows_kept(rules: list[Any], accepted: bool) -> list[str]:
    if any(isinstance(rule, Refitted) for rule in rules):
        raise InputError("This run is from 0.1.0, which kept this rule as its training rows alone. Run it again.")
    if (names := sorted(set(keeping_rows(rules)))) and not accepted:
        raise InputError(
            f"This run's rule has {joined(names)}, which may keep rows of its training data, as an SVM keeps the "
            "features of some patients' slices. To export those too, pass --accept-rows; in Python, accept_rows=True."
        )
    return names


class KerasFiles(ModelFiles):
    """Like a run's `models/`, but each member's folds are one Keras file."""

    def __init__(self, fits: list[Fit], scratch: Path, onnx: bool) -> None:
        super().__init__()
        self.networks: dict[str, dict[str, Any]] = {}  # by file
        self._places: dict[Path, dict[str, Any]] = {}
        members: dict[tuple, dict[Path, Fit]] = defaultdict(dict)
        for fit in fits:
            members[fit.name, fit.network.size, *fit.network.heads].setdefault(fit.path, fit)
        with bar("Exporting", len(members), "networks") as progress:
            for own in members.values():
                self._save(list(own.values()), scratch, onnx)
                progress.update()

    def _save(self, fits: list[Fit], scratch: Path, onnx: bool) -> None:
        first, frozen = fits[0], cache(lambda base: base.load(base.frozen))
        stem = safe_name(first.name)
        stem += f"-{len(self.networks) + 1}" * (f"{stem}.keras".casefold() in map(str.casefold, self.networks))
        slices = Phantom(2, 1).patient(0)[0].hounsfield, Phantom(2, 1).patient(1)[0].hounsfield
        pictures = np.stack([resize(to_bytes(one, True), first.network.size) for one in slices])
        folds = [OneFold(fit.network, frozen(fit.base), fit.weights()) for fit in fits]
        model, listed = save_member(first.name, folds, scratch / (file := f"{stem}.keras"), pictures)
        self.files[file] = scratch / file
        no_onnx = save_onnx(model, scratch / f"{stem}.onnx", pictures) if onnx else "it was not asked for"
        if not no_onnx:
            self.files[f"{stem}.onnx"] = scratch / f"{stem}.onnx"
        elif onnx:
            announce(f"{first.name} has no ONNX file: {no_onnx}.")
        outputs = {name: list(x.shape[1:]) for name, x in model.output.items()}
        self.networks[file] = {"px": first.network.size, "outputs": outputs, "no_onnx": no_onnx}
        bases = [fit.base for fit in fits]
        for fit, parts in zip(fits, listed, strict=True):
            self._places[fit.path] = {"file": file, "base": bases.index(fit.base)} | parts

    def of_fit(self, fit: Fit, stem: str) -> dict[str, Any]:
        return {"name": fit.name, "head": fit.head} | self._places[fit.path] | self.of_code(fit.network.code)
