"""`models/`: what `predict` needs to average the headline's folds."""

import json
import re
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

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


def model_files(parts: Parts, preparation: Preparation, facts: dict[str, Any]) -> Files:
    files: Files = {}
    weight_files: dict[Path, str] = {}

    def kept(path: Path, name: str) -> str:
        files[weight_files.setdefault(path, f"{name}.safetensors")] = path
        return weight_files[path]

    def of_code(code: Code) -> dict[str, Any]:
        if code.source:
            files[f"{code.module}.py"] = code.source
        return {"code": code.source and f"{code.module}.py", "problem": code.problem}

    @cache
    def of_base(base: Base, name: str) -> dict[str, Any]:
        text = json.dumps(base.network.to_json())
        files[network := f"network-{digest(text)[:12]}.json"] = text
        frozen = base.frozen and kept(base.frozen, f"frozen-{name}-{digest(base.frozen.name)[:8]}")
        return {"network": network, "frozen": frozen} | of_code(base.network.code)

    def of_fit(fit: Fit, stem: str) -> dict[str, Any]:
        facts = {name: getattr(fit, name) for name in ("name", "schedule", "history", "best_epoch", "seconds", "head")}
        return {"fit": facts, "file": kept(fit.path, stem)} | of_base(fit.base, _safe(fit.name))

    def of_fusion(fusion: Fusion, stem: str) -> dict[str, Any]:
        files[f"{stem}.skops"] = dump_rule(fusion.estimator, code := own_code(fusion.estimator))
        facts = {name: getattr(fusion, name) for name in ("members", "rule", "weights", "reads_features")}
        return {"fusion": facts, "file": f"{stem}.skops"} | of_code(code)

    listed = []
    for number, ((fold, model), part) in enumerate(parts.items(), 1):
        stem = f"{number}-repeat{fold.repeat}-fold{fold.fold}-{_safe(model)}"
        saved = of_fusion(part, stem) if isinstance(part, Fusion) else of_fit(part, stem)
        listed.append({"fold": fold, "model": model} | saved)
    steps = {
        "reading": asdict(preparation.reading),
        "preprocessing": asdict(preparation.preprocessing),
        "segmenter": preparation.segmenter and of_fit(preparation.segmenter, "segmenter"),
    }
    files["preprocessing.json"] = json.dumps(steps, indent=1)
    files["parts.json"] = json.dumps(listed, indent=1, default=lambda number: number.item())
    files |= {f"{name}.json": json.dumps(value) for name, value in facts.items()}
    return {f"models/{name}": content for name, content in files.items()}


def _safe(name: str) -> str:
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

    def part(self, saved: dict[str, Any]) -> Any:
        source = saved["code"] and (self.folder / saved["code"]).read_text(encoding="utf-8")
        code, path = Code(source, saved["problem"], self.trust), self.folder / saved["file"]
        if "fusion" in saved:
            return Fusion(**saved["fusion"], load=partial(load_rule, path, code))
        if (key := digest(saved["network"], saved["frozen"], source)) not in self.bases:
            network = Network.from_json(read_json(self.folder / saved["network"]), code)
            self.bases[key] = Base(network, saved["frozen"] and self.folder / saved["frozen"])
        return Fit(base=self.bases[key], path=path, **saved["fit"])
