"""`make scale`: `audit`, `best` and `predict` on 1,000 and on 10,000 small volumes, each from an empty cache."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ctensemble import library
from scans import write_volumes
from time_interfaces import Timing, command

COUNTS, SLICES, SIZE = (1000, 10_000), 4, 64
SMALL = shlex.split("--protocol leak-free -p image_size 56 -p segmenter_size 64")  # the real networks, on fewer pixels


def on_cohort(manifest: Path, folder: Path) -> Iterator[Timing]:
    os.environ["CTENSEMBLE_CACHE"] = str(folder / "cache")
    yield command("audit", "audit", manifest, "--out", folder / "audit")
    yield command("best", "run", "best", "--data", manifest, *SMALL, "--out", folder / "run")
    yield command("predict", "predict", folder / "run", manifest, "--out", folder / "predicted")


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        listed = write_volumes(Path(scratch), max(COUNTS), SLICES, SIZE)
        for count in COUNTS:
            listed[:count].to_csv(manifest := Path(scratch, f"{count}.csv"), index=False)
            rows += [(count, *timing) for timing in on_cohort(manifest, Path(scratch, f"on {count}"))]
    table = pd.DataFrame(rows, columns=["volumes", "what", "seconds", "peak_mb"]).round(1)
    table.to_csv(library.HOME / "outputs" / "results" / "scale.csv", index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
