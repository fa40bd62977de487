"""What a peer is given, and how its few epochs of one fold are scaled up to a whole case."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from cases import Case
from ctensemble import load_cohort
from ctensemble.data.cohort import Cohort
from ctensemble.data.groups import with_groups
from ctensemble.data.load import open_source
from ctensemble.models.backbones import BACKBONES
from ctensemble.models.build import connect, pixel_input
from ctensemble.models.device import device, keras
from ctensemble.protocols import PROTOCOLS
from ctensemble.storage.files import write_json
from ctensemble.training.job import Start
from ctensemble.training.member import Member
from ctensemble.training.trunk import precision_for


def exported(member: Member, folder: Path, pretrained: bool = True) -> dict:
    """The member before training, as a plain Keras file and as the settings that a peer needs."""
    start, file = Start.of(member, ("first", "second")), folder / f"{member.name}.keras"
    network, pixels = start.network, pixel_input(start.network)
    if pretrained:
        tensors = connect(network, pixels, network.logits, start.frozen | start.initial, precision_for(network))
        keras.Model(*pixels.values(), tensors[network.logits[0]]).save(file)
    trained = list(start.initial.values())
    first, last = trained[0] if member.name == "speck" else [], trained[-1]  # what PyTorch's side cannot download
    return asdict(member.schedule) | {
        "name": member.name,
        "file": str(file),
        "size": network.size,
        "precision": precision_for(network),
        "repository": BACKBONES[member.name].repository if pretrained and member.name in BACKBONES else None,
        "first": [one.tolist() for one in first],
        "last": [one.tolist() for one in last],
    }


def hand_over(work: Case, data: str, folder: Path) -> tuple[Cohort, pd.DataFrame, float]:
    """Write the peer's job. Gives the cohort, its first fold, and how many such folds the case has."""
    cohort = with_groups(load_cohort(data))
    splits = pd.concat([protocol.split(cohort, work.plan) for protocol in PROTOCOLS[work.protocol]])
    first = splits[(splits["protocol"] == "leak-free") & (splits["fold"] == 1)]
    files = {entry.image: str(entry.files[0].resolve()) for entry in open_source(data).entries}
    job = {"members": [exported(one, folder, work.pretrained) for one in work.members], "epochs": work.peer_epochs}
    for role, images in first.groupby("role")["image"]:
        job[role] = {"files": images.map(files).tolist(), "labels": cohort.labels[cohort.rows(images)].tolist()}
    write_json(folder / "job.json", job | {"gpu": device().gpu})
    return cohort, first, (splits["role"] != "test").sum() / (first["role"] != "test").sum()


def scaled_up(work: Case, results: list[dict], folds: float) -> float:
    """Later epochs go at the pace of those after the first."""
    left = work.members[0].schedule.epochs - work.peer_epochs
    each_fold = sum(one["seconds"] - one["once"] + left * np.mean(one["epochs"][1:]) for one in results)
    return sum(one["once"] for one in results) + folds * each_fold
