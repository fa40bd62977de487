"""Copy a run's tables and plots to outputs/results/NAME. Pictures of scans are JPEG files, and stay behind."""

import shutil
import sys
from pathlib import Path

from ctensemble.library import HOME

if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        target = HOME / "outputs" / "results" / folder.name
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir(parents=True)
        for pattern in "metrics.csv", "tables/*.csv", "figures/*.png":
            for path in folder.glob(pattern):
                shutil.copyfile(path, target / path.name)
