"""`models/`: what `predict` needs to average the headline's folds."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ctensemble import ensembles
from ctensemble.arrays import load_arrays, to_bytes
from ctensemble.data.cohort import Cohort
from ctensemble.ensembles import Fusion
from ctensemble.errors import InputError
from ctensemble.files import digest
from ctensemble.models.networks import network_from_json, network_to_json
from ctensemble.models.weights import flatten
from ctensemble.predictions import Fold
from ctensemble.training.job import Member, Schedule
from ctensemble.training.results import Fit

Parts = dict[tuple[Fold, str], Any]
Files = dict[str, bytes | str | Path]


def needed_parts(parts: Parts, folds: list[Fold], model: str) -> Parts:
    """The model in each fold, and the members under it."""
    needed: Parts = {}
    for fold in folds:
        needed[fold, model] = part = parts[fold, model]
        for member in part.members if isinstance(part, Fusion) else ():
            needed |= needed_parts(parts, [fold], member)
    return needed


def model_files(parts: Parts, cohort: Cohort, seen: list[str]) -> Files:
    files: Files = {}

    def of_fit(fit: Fit, stem: str) -> dict[str, Any]:
        member, trunk = fit.member, fit.trunk()
        frozen = (
            f"frozen-{member.network.backbone}-{digest(repr(trunk.nodes))[:8]}.safetensors" if trunk.nodes else None
        )
        if frozen and frozen not in files:
            files[frozen] = to_bytes(flatten(trunk.weights()))
        files[f"{stem}.safetensors"] = fit.path
        return {
            "member": {"name": member.name, "seed": member.seed},
            "network": network_to_json(member.network),
            "schedule": asdict(member.schedule),
            "training": {"history": fit.history, "best_epoch": fit.best_epoch, "seconds": fit.seconds},
            "file": f"{stem}.safetensors",
            "frozen": frozen,
        }

    def of_fusion(fusion: Fusion, stem: str) -> dict[str, Any]:
        files[f"{stem}.safetensors"] = to_bytes({"inputs": fusion.inputs, "labels": fusion.labels})
        rule = {"rule": type(fusion.settings).__name__, "settings": fusion.settings.get_params()}
        return rule | {"members": fusion.members, "file": f"{stem}.safetensors"}

    listed = []
    for (fold, model), part in parts.items():
        stem = f"repeat{fold.repeat}-fold{fold.fold}-{''.join(c if c.isalnum() else '_' for c in model)}"
        saved = of_fusion(part, stem) if isinstance(part, Fusion) else of_fit(part, stem)
        listed.append({"fold": fold, "model": model} | saved)
    preparation = {
        "reading": asdict(cohort.reading),
        "preprocessing": asdict(cohort.preprocessing),
        "segmenter": cohort.segmenter and of_fit(cohort.segmenter, "segmenter"),
    }
    files["preprocessing.json"] = json.dumps(preparation, indent=1)
    files["parts.json"] = json.dumps(listed, indent=1, default=lambda number: number.item())
    files["seen.json"] = json.dumps(seen)
    return {f"models/{name}": content for name, content in files.items()}


def load_fit(saved: dict[str, Any], folder: Path) -> Fit:
    member = Member(
        network=network_from_json(saved["network"]), schedule=Schedule(**saved["schedule"]), **saved["member"]
    )
    return Fit(member, folder / saved["file"], **saved["training"], frozen=saved["frozen"] and folder / saved["frozen"])


def load_parts(listed: list[dict[str, Any]], folder: Path) -> Parts:
    parts: Parts = {}
    for saved in listed:
        key = Fold(*saved["fold"]), saved["model"]
        if "rule" not in saved:
            parts[key] = load_fit(saved, folder)
        elif saved["rule"] in ensembles.__all__:
            settings = getattr(ensembles, saved["rule"])(**saved["settings"])
            parts[key] = Fusion(tuple(saved["members"]), settings, **load_arrays(folder / saved["file"]))
        else:
            raise InputError(f"This run's ensemble, {saved['rule']}, is not one of ctensemble.ensembles.")
    return parts
