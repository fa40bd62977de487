"""`make bench`: time each case beside its peers, from an empty cache, and check that the scores agree."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cases import case, with_epochs
from ctensemble import fine_tuned, library, load_run
from ctensemble.models.device import device
from ctensemble.recipe import load_recipe
from ctensemble.report.execute import execute
from ctensemble.stats.bootstrap import Bootstrap
from ctensemble.stats.metrics import auc
from ctensemble.storage.files import read_json, write_json
from ctensemble.training.cross import cross_predict
from handover import exported, hand_over, scaled_up
from scans import write_series

HERE = Path(__file__).parent
RESULTS = library.HOME / "outputs" / "results" / "benchmarks.csv"
ON_GPU = "fine-tune-gpu"
CASES = ("frozen-cached", "partial", "predict", "step-overhead", "fine-tune", "frozen-member", "frozen-study", ON_GPU)
PEERS = {"aucmedi": "AUCMEDI 0.11", "keras": "plain Keras", "predict": "plain Keras", "torch": "PyTorch"}
PEERS["cached"] = "plain Keras, features extracted once"


def measure(python: Path | str, script: Path, *arguments: object, folder: Path) -> Any:
    with tempfile.TemporaryDirectory() as empty:
        command = [str(part) for part in (python, script, *arguments, folder)]
        subprocess.run(command, check=True, env=os.environ | {"CTENSEMBLE_CACHE": empty})
    return read_json(folder / "result.json")


def ours(name: str, data: str, folder: Path) -> dict:
    return measure(sys.executable, HERE / "ours.py", name, data, folder=folder)


def theirs(peer: str, folder: Path) -> list[dict]:
    name = "torch" if peer == "torch" else "aucmedi"  # which brings Keras
    environment = library.HOME / ".peers" / name
    if not (environment / ".ready").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "-q", "-r", HERE / "peers" / f"{name}.txt"], check=True)
        (environment / ".ready").touch()
    return measure(environment / "bin/python", HERE / "peers" / "peer.py", peer, folder=folder)


def training_case(name: str, data: str, folder: Path) -> dict:
    """The peer runs a few epochs of the first fold. Its later epochs and folds are scaled up from those."""
    work, measured = case(name), ours(name, data, folder)
    (cohort, first, folds), timings = hand_over(work, data, folder), {}
    for peer in work.peers:
        results = theirs(peer, folder)
        timings[peer] = scaled_up(work, results, folds), np.mean([one["probabilities"] for one in results], axis=0)
    peer = min(timings, key=lambda one: timings[one][0])

    short = cross_predict([with_epochs(member, work.peer_epochs) for member in work.members], cohort, first)
    tested, stacked = short.select(role="test").stack([member.name for member in work.members])
    weights = Bootstrap(tested.table["group"]).weights(tested)
    our_auc, peer_auc = (
        auc(tested.truth == 0, scores, weights) for scores in (stacked[..., 0].mean(1), timings[peer][1])
    )
    low, high = np.nanpercentile((our_auc - peer_auc)[1:], [2.5, 97.5])  # both sides on the same draws of patients
    agree = low <= 0 <= high
    check = f"AUC after {work.peer_epochs} epochs: {our_auc[0]:.3f} and {peer_auc[0]:.3f}"
    check += f"; paired difference {low:+.3f} to {high:+.3f}"
    return row(name, measured, peer, timings[peer][0], "both" if work.our_epochs else "peer", agree, check)


def predict_case(folder: Path) -> dict:
    """Training is not timed, so a `quick` run of one epoch on the phantom supplies the fifteen models.

    Under `published` they are not calibrated, which the peer's are not either.
    """
    settings = {"preset": "quick", "protocol": "published", "others": "none", "epochs": 1, "max_slices": 150}
    run = load_run(execute(library.find_notebook("et-net"), settings | {"out": str(folder / "run")}).parent)
    members = []
    for name in run.members:
        fits = [run.networks(fold)[name][0] for fold in run.headline_folds]
        paths = [str(folder / f"{name}-{index}.npz") for index in range(len(fits))]
        for fit, path in zip(fits, paths, strict=True):
            np.savez(
                path, **{f"{layer}/{at}": one for layer, own in fit.weights().items() for at, one in enumerate(own)}
            )
        members.append(exported(fine_tuned(name, load_recipe("et-net", "quick")), folder) | {"folds": paths})
    write_json(folder / "job.json", {"members": members, "series": str(write_series(folder / "series"))})
    measured, results = ours("predict", "", folder), theirs("predict", folder)
    gap = abs(np.mean([one["probabilities"] for one in results], axis=0) - measured["probabilities"]).max()
    seconds = sum(one["seconds"] for one in results)
    return row("predict", measured, "predict", seconds, "no", gap < 0.05, f"probabilities differ by at most {gap:.3f}")


def row(name: str, measured: dict, peer: str, seconds: float, scaled: str, agree: bool, check: str) -> dict:
    return {
        "case": name,
        "ours_s": round(measured["seconds"], 1),
        "peer": PEERS[peer],
        "peer_s": round(float(seconds), 1),
        "ratio": round(float(seconds) / measured["seconds"], 2),
        "peak_mb": round(measured["peak_mb"]),
        "scaled_up": scaled,
        "scores_agree": bool(agree),
        "check": check,
        "device": f"{device().name}, {device().precision}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--data", default="covid-ct", help="covid-ct, or its folder")
    arguments, rows = parser.parse_args(), []
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    for name in arguments.cases:
        if name == ON_GPU and not device().gpu:
            print(f"{name}: not measured, since there is no GPU")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            rows.append(predict_case(folder) if name == "predict" else training_case(name, arguments.data, folder))
        print(rows[-1], flush=True)
        table = pd.concat([pd.read_csv(RESULTS) if RESULTS.exists() else None, pd.DataFrame(rows[-1:])])
        table = table.drop_duplicates("case", keep="last").sort_values("case", key=lambda names: names.map(CASES.index))
        table.to_csv(RESULTS, index=False)
    if not all(one["scores_agree"] for one in rows):
        sys.exit("Some scores differ by more than noise; see the `check` column.")


if __name__ == "__main__":
    main()
