"""The `quick` segmenter against real masks, in the scans' own grids: `segmentation.py MASKS_FOLDER`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from ctensemble import library, load_cohort, read_scan
from ctensemble.data.preprocess import stretch_mask
from ctensemble.members import lung_segmenter
from ctensemble.readers.selection import LUNG_WINDOW
from ctensemble.recipe import load_recipe
from ctensemble.segmentation.lungs import find_lungs, overlap, train_segmenter
from ctensemble.segmentation.volumes import volume_masks
from ctensemble.sources.phantom import Phantom
from ctensemble.training.results import Fit


def volume_dice(fit: Fit, image: Path) -> float:
    """Over the whole volume, with the slices that hold no lung."""
    truth = read_scan(image.parents[1] / "masks" / image.name).slices > 0
    [found] = volume_masks(fit, [lambda: read_scan(image)], LUNG_WINDOW)
    return overlap(truth.reshape(1, 1, -1), found.reshape(1, 1, -1))["dice"].item()


def lesions_kept(fit: Fit) -> float:
    cohort = load_cohort("phantom")
    masks, lesions = find_lungs(fit, cohort), np.stack([Phantom().truth(one).lesions for one in cohort.table["image"]])
    return np.stack([stretch_mask(masks[key], *lesions.shape[1:]) for key in cohort.table["key"]])[lesions].mean()


if __name__ == "__main__":
    folder, recipe = Path(sys.argv[1]), load_recipe("hdl-edl", "quick")
    member, images = lung_segmenter(recipe), sorted((folder / "images").iterdir())
    default = train_segmenter(member, recipe.segmenter_examples).fit
    rows = [("the phantom", f"Dice on {image.name}", volume_dice(default, image)) for image in images]
    rows.append(("the phantom", "share of the phantom's lesion pixels kept", lesions_kept(default)))
    own = train_segmenter(member, recipe.segmenter_examples, str(folder))
    rows += [
        ("these masks", f"Dice on {name}, held out", volume_dice(own.fit, image))
        for name in own.held_out
        for image in images
        if image.name.startswith(name)
    ]
    table = pd.DataFrame(rows, columns=["trained on", "measure", "value"]).round(3)
    table.to_csv(library.HOME / "outputs" / "results" / "segmentation.csv", index=False)
    print(table.to_string(index=False))
