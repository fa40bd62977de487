"""`models/`: what `predict` needs to average the headline's folds."""

import json
import re
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ctensemble.calls import Decision
from ctensemble.data.cohort import Cohort
from ctensemble.data.preprocess import Preprocessing
from ctensemble.data.store import Reading
from ctensemble.ensembles import Fusion
from ctensemble.models.network import Network
from ctensemble.predictions import Fold
from ctensemble.runs.folder import Files
from ctensemble.runs.rules import dump_rule, load_rule, own_code
from ctensemble.segmentation.lungs import segmented
from ctensemble.storage.code import Code
from ctensemble.storage.files import digest, read_json
from ctensemble.training.results import Base, Fit

Parts = dict[tuple[Fold, str], Any]


@dataclass(frozen=True)
class Preparation:
    """All that happens to a scan before the networks see it."""

    reading: Reading
    preprocessing: Preprocessing
    segmenter: Fit | None

    def __call__(self, cohort: Cohort) -> Cohort:
        cohort = segmented(cohort, self.segmenter) if self.segmenter else cohort
        return cohort.with_table(cohort.table, preprocessing=self.preprocessing)


def needed_parts(parts: Any, folds: list[Fold], model: str) -> Parts:
    """The model in each fold, and the members under it."""
    needed: Parts = {}
    for fold in folds:
        needed[fold, model] = part = parts[fold, model]
        for member in part.members if isinstance(part, Fusion) else ():
            needed |= needed_parts(parts, [fold], member)
    return needed


class ModelFiles:
    """Gathers the files of `models/`."""

    def __init__(self) -> None:
        self.files: Files = {}
        self._weight_files: dict[Path, str] = {}
        self._bases: dict[Base, dict[str, Any]] = {}

    def of(self, parts: Parts, preparation: Preparation, facts: dict[str, Any]) -> Files:
        listed = []
        for number, ((fold, model), part) in enumerate(parts.items(), 1):
            stem = f"{number}-repeat{fold.repeat}-fold{fold.fold}-{safe_name(model)}"
            saved = self.of_fusion(part, stem) if isinstance(part, Fusion) else self.of_fit(part, stem)
            listed.append({"fold": fold, "model": model} | saved)
        steps = {
            "reading": asdict(preparation.reading),
            "preprocessing": asdict(preparation.preprocessing),
            "segmenter": preparation.segmenter and self.of_fit(preparation.segmenter, "segmenter"),
        }
        self.files["preprocessing.json"] = json.dumps(steps, indent=1)
        self.files["parts.json"] = json.dumps(listed, indent=1, default=lambda number: number.item())
        self.files |= {f"{name}.json": json.dumps(value) for name, value in facts.items()}
        return {f"models/{name}": content for name, content in self.files.items()}

    def of_code(self, code: Code) -> dict[str, Any]:
        if code.source:
            self.files[f"{code.module}.py"] = code.source
        return {"code": code.source and f"{code.module}.py", "problem": code.problem}

    def of_fit(self, fit: Fit, stem: str) -> dict[str, Any]:
        facts = {name: getattr(fit, name) for name in ("name", "schedule", "history", "best_epoch", "seconds", "head")}
        if fit.base not in self._bases:
            self._bases[fit.base] = self._of_base(fit.base, safe_name(fit.name))
        return {"fit": facts, "file": self._kept(fit.path, stem)} | self._bases[fit.base]

    def of_fusion(self, fusion: Fusion, stem: str) -> dict[str, Any]:
        self.files[f"{stem}.skops"] = dump_rule(fusion.estimator, code := own_code(fusion.estimator))
        facts = {name: getattr(fusion, name) for name in ("members", "rule", "weights", "reads_features")}
        return {"fusion": facts, "file": f"{stem}.skops"} | self.of_code(code)

    def _of_base(self, base: Base, name: str) -> dict[str, Any]:
        text = json.dumps(base.network.to_json())
        self.files[network := f"network-{digest(text)[:12]}.json"] = text
        frozen = base.frozen and self._kept(base.frozen, f"frozen-{name}-{digest(base.frozen.name)[:8]}")
        return {"network": network, "frozen": frozen} | self.of_code(base.network.code)

    def _kept(self, path: Path, name: str) -> str:
        self.files[self._weight_files.setdefault(path, f"{name}.safetensors")] = path
        return self._weight_files[path]


def safe_name(name: str) -> str:
    return re.sub(r"\W", "_", name)[:60]


class Loader:
    """Reads a run's `models/`. Weights and rules wait on disk until they are used."""

    def __init__(self, folder: Path, trust: bool) -> None:
        self.folder, self.trust = folder, trust
        self.bases: dict[str, Base] = {}

    def parts(self) -> Parts:
        return {(Fold(*one["fold"]), one["model"]): self.part(one) for one in read_json(self.folder / "parts.json")}

    def preparation(self) -> Preparation:
        saved = read_json(self.folder / "preprocessing.json")
        reading = Reading(**saved["reading"] | {"window": tuple(saved["reading"]["window"])})
        segmenter = saved["segmenter"] and self.part(saved["segmenter"])
        return Preparation(reading, Preprocessing(**saved["preprocessing"]), segmenter)

    def decisions(self) -> dict[Fold, Decision]:
        return {Fold(*one["fold"]): Decision.from_json(one) for one in read_json(self.folder / "decisions.json")}

    def code(self, saved: dict[str, Any]) -> Code:
        source = saved["code"] and (self.folder / saved["code"]).read_text(encoding="utf-8")
        return Code(source, saved["problem"], self.trust)

    def part(self, saved: dict[str, Any]) -> Any:
        code, path = self.code(saved), self.folder / saved["file"]
        if "fusion" in saved:
            return Fusion(**saved["fusion"], load=partial(load_rule, path, code))
        if (key := digest(saved["network"], saved["frozen"], code.source)) not in self.bases:
            network = Network.from_json(read_json(self.folder / saved["network"]), code)
            self.bases[key] = Base(network, saved["frozen"] and self.folder / saved["frozen"])
        return Fit(base=self.bases[key], path=path, **saved["fit"])
