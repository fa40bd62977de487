"""What a model looks at: its scores on test slices with the lungs blanked out, and with lesions painted in."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import ndimage

from ctensemble.data.cohort import Cohort
from ctensemble.data.images import Images
from ctensemble.data.painting import LEAST_LUNG, Paint, Paintings
from ctensemble.data.preprocess import stretch_mask
from ctensemble.models.device import device
from ctensemble.predictions import Predictions, scored
from ctensemble.runs.run import Run
from ctensemble.runs.scoring import score_images
from ctensemble.storage import cache
from ctensemble.storage.arrays import cached_array
from ctensemble.storage.files import code_digest, digest
from ctensemble.training.job import environment

MOST_SLICES, MOST_PAINTED = 160, 40
MARGIN = 0.02  # of the side: lesions lie against the wall, where a lung mask is least sure
UNSEEN = 2**31  # a seed that no training painting has


def sample(run: Run, most: int = MOST_SLICES) -> pd.DataFrame:
    """Test slices, spread over the patients. Of a patient's, the most suspicious tenth: a lesion may be in few."""
    rows = run.tested.select(model=run.model, repeat=1)
    table = rows.table.assign(suspicion=rows.probabilities[:, run.diseases].sum(1)).sample(frac=1, random_state=0)
    bags = table.groupby(["patient", "label"])["suspicion"]
    turn = bags.rank(method="first", ascending=False)
    turn = turn[turn <= np.ceil(bags.transform("size") / 10)]
    table = table.loc[turn.sort_values(kind="stable").index]
    return table.groupby("label").head(most // len(rows.classes))


def _scored(run: Run, rows: pd.DataFrame, images_at: Callable[[int], Images], models: Sequence[str]) -> np.ndarray:
    """Shaped (model, row, class), each row by the fold that tested it."""

    def found() -> np.ndarray:
        each = score_images(run, len(rows), images_at, [name for name in models if name != run.model]).probabilities
        folds = pd.Index([fold.fold for fold in run.headline_folds if fold.repeat == 1]).get_indexer(rows["fold"])
        return np.stack([each[name][folds, np.arange(len(rows))] for name in models])

    key = digest(run.info["identity"], list(models), images_at(32).keys.tobytes(), environment(device()))
    return cached_array(cache.folder("activations") / f"probe-{key}.safetensors", found)


def _as_tested(run: Run, rows: pd.DataFrame, models: Sequence[str]) -> np.ndarray:
    """Like `_scored`, for the slices as they are."""
    each = (run.tested if name == run.model else run.tested.raw or run.tested for name in models)
    tables = (own.select(model=name, repeat=1).table.set_index("image") for own, name in zip(each, models, strict=True))
    return np.stack([table.loc[rows["image"], run.predictions.columns].to_numpy() for table in tables])


def _blanked(cohort: Cohort, rows: np.ndarray, size: int) -> Images:
    plain = cohort.images(size).some(rows)

    def pixels(places: np.ndarray) -> np.ndarray:
        lungs = (stretch_mask(cohort.inside(row), size, size) for row in rows[places])
        return plain.pixels(places) * ~np.stack(
            [ndimage.maximum_filter(one, 1 + int(2 * MARGIN * size)) for one in lungs]
        )

    code = code_digest("runs/probes.py")
    return Images(np.array([digest(key, code) for key in plain.keys], "S32"), pixels)


def without_lungs(run: Run, cohort: Cohort, models: Sequence[str]) -> Predictions:
    """The sample under the experiments `as they are` and `lungs blanked out`."""
    rows = sample(run)
    blanked = _scored(run, rows, lambda size: _blanked(cohort, cohort.rows(rows["image"]), size), models)
    tables = [
        scored(rows.assign(model=name, experiment=experiment), own, cohort.classes)
        for experiment, found in (("as they are", _as_tested(run, rows, models)), ("lungs blanked out", blanked))
        for name, own in zip(models, found, strict=True)
    ]
    return Predictions(pd.concat(tables, ignore_index=True), cohort.classes, cohort.positive)


def with_paint(run: Run, cohort: Cohort, models: Sequence[str], paint: Paint) -> pd.DataFrame:
    """The probability of disease in test controls, before and after painting. Empty if there are none."""
    rows = sample(run)
    rows = rows[~rows["label"].isin(np.take(cohort.classes, run.diseases))]
    rows = rows.loc[[cohort.inside(row).mean() > LEAST_LUNG for row in cohort.rows(rows["image"])]].head(MOST_PAINTED)
    if rows.empty:
        return pd.DataFrame()
    paintings = Paintings(cohort, paint)
    for row in cohort.rows(rows["image"]):
        paintings.add(row, UNSEEN)
    found = _as_tested(run, rows, models), _scored(run, rows, paintings.images, models)
    before, after = (own[..., run.diseases].sum(-1) for own in found)
    means = {"before": before.mean(1), "after": after.mean(1), "share that rose": (after > before).mean(1)}
    return pd.DataFrame({"model": models, **means, "n": len(rows)})
