"""Training the lung segmenter, scoring it, and applying it to a cohort."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import ndimage

from ctensemble.data.cohort import Cohort
from ctensemble.data.images import Images
from ctensemble.data.preprocess import Preprocessing
from ctensemble.data.store import Reading
from ctensemble.errors import InputError
from ctensemble.library import typed_path
from ctensemble.models.device import device
from ctensemble.models.weights import save_weights, weights_digest
from ctensemble.segmentation.examples import phantom_examples, user_examples, with_reframed
from ctensemble.storage import cache
from ctensemble.storage.arrays import cached_array
from ctensemble.storage.files import code_digest, digest
from ctensemble.training.job import Job, Start, environment
from ctensemble.training.member import Member
from ctensemble.training.results import Fit
from ctensemble.training.runner import apply_fits, run_jobs, training_device

HELD_OUT, MOST_HELD_OUT = 0.1, 100  # a share of the patients for validation, and as many for the test
LEANING = np.array([0, np.log(3)], np.float32)  # added to the logits: one chance in four is then enough for lung
SPECK = 0.03  # of the largest piece of lung


@dataclass(frozen=True, eq=False)
class Segmenter:
    fit: Fit
    trained_on: str
    scores: pd.DataFrame  # a row for each held-out slice
    held_out: list[str]  # their patients

    @property
    def summary(self) -> dict[str, object]:
        """Means over patients, each taken as one volume, and over slices."""
        areas = self.scores["true_area"] + self.scores["found_area"]
        totals = (
            pd.DataFrame({"shared": self.scores["dice"] * areas, "all": areas}).groupby(self.scores["patient"]).sum()
        )
        dice = (totals["shared"] / totals["all"]).fillna(1)
        overlaps = {
            "dice": dice.mean(),
            "jaccard": (dice / (2 - dice)).mean(),
            "dice by slice": self.scores["dice"].mean(),
        }
        return {"data": self.trained_on, "model": "ours", **overlaps}


def train_segmenter(
    member: Member, examples: int, masks: str | None = None, reading: Reading | None = None
) -> Segmenter:
    """On `examples` slices, from the folder `masks` or else the phantom. It never sees a diagnosis."""
    start = Start.of(member, ("other", "lung"), per_pixel=True)
    size, seed = start.network.size, member.schedule.seed
    if masks:
        data = user_examples(typed_path(masks), size, reading or Reading())
    else:
        data = phantom_examples(examples, size, seed)
    patients = np.random.default_rng(seed).permutation(np.unique(data.patients))
    held = int(np.clip(HELD_OUT * len(patients), 1, MOST_HELD_OUT))
    test, validation, train = (
        np.flatnonzero(np.isin(data.patients, part)) for part in np.split(patients, [held, 2 * held])
    )
    if masks:
        data, train = with_reframed(data, train, examples, seed)
    job = Job(start, train, data.masks[train], validation, data.masks[validation], test)
    [(fit, logits)] = run_jobs([(job, Images.of(data.pictures))])
    if not masks:
        fit, logits = _leaning(fit), logits + LEANING
    scores = overlap(data.masks[test], to_masks(logits)).assign(patient=pd.factorize(data.patients[test])[0])
    return Segmenter(fit, "your masks" if masks else "the phantom", scores, [str(name) for name in patients[:held]])


def _leaning(fit: Fit) -> Fit:
    """Real lesions are unlike the phantom's, and cutting out disease is worse than keeping some chest wall."""
    weights, path = fit.weights(), fit.path.with_stem(f"{fit.path.stem}-leaning")
    last = weights.get(fit.network.nodes[-1].layer, [LEANING[:0]])
    if last[-1].shape != LEANING.shape:
        raise InputError("The segmenter must end in a convolution with two filters and a bias.")
    last[-1] = last[-1] + LEANING
    save_weights(path, weights)
    return replace(fit, path=path)


def to_masks(logits: np.ndarray) -> np.ndarray:
    """Holes are filled, since a dense lesion inside the lung is lung; specks are dropped."""
    masks = logits[..., 1] > logits[..., 0]
    for mask in masks:
        pieces, _ = ndimage.label(ndimage.binary_fill_holes(mask))
        areas = np.bincount(pieces.ravel())
        areas[0] = 0
        mask[:] = (areas > SPECK * areas.max())[pieces]
    return masks


def overlap(truth: np.ndarray, found: np.ndarray) -> pd.DataFrame:
    """Dice, Jaccard and lung area (in percent of the frame) for each slice. Two empty masks agree fully."""
    both, true, predicted = (mask.mean((1, 2)) for mask in (truth & found, truth, found))
    dice = np.divide(2 * both, true + predicted, out=np.ones(len(both)), where=true + predicted > 0)
    return pd.DataFrame(
        {"dice": dice, "jaccard": dice / (2 - dice), "true_area": 100 * true, "found_area": 100 * predicted}
    )


def find_lungs(fit: Fit, cohort: Cohort) -> dict[str, np.ndarray]:
    """A mask for each distinct slice, by its key, at the segmenter's size."""
    plain = replace(cohort, preprocessing=Preprocessing(), lungs={})
    plain = plain.with_table(cohort.table.drop_duplicates("key").assign(transform=None))
    keys = plain.table["key"].tolist()
    name = digest(weights_digest(fit.frozen_weights() | fit.weights()), fit.network.digest_of(fit.network.nodes))
    name = digest(
        name, keys, environment(device()), environment(training_device()), code_digest("segmentation/lungs.py")
    )

    def packed() -> np.ndarray:
        found = apply_fits([fit], len(keys), plain.images)
        return np.concatenate([np.packbits(to_masks(logits), axis=-1) for _, logits in found])

    masks = cached_array(cache.folder("activations") / f"lungs-{name}.safetensors", packed)
    return dict(zip(keys, np.unpackbits(masks, axis=-1, count=fit.network.size).view(bool), strict=True))


def segmented(cohort: Cohort, fit: Fit, mode: str = "mask") -> Cohort:
    """The cohort with everything but the lungs blacked out (`mask`), cut away (`crop`), or `both`."""
    return replace(cohort, lungs=find_lungs(fit, cohort), segmenter=fit).prepared(lungs=mode)
