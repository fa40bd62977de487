"""Finished fits on new pictures. Fits of one network share one pass through its frozen layers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ctensemble.data.images import Images
from ctensemble.models.build import set_weights
from ctensemble.progress import bar
from ctensemble.training.activations import Trunk
from ctensemble.training.learner import score, tail
from ctensemble.training.results import Fit

CHUNK = 192


def apply_fits(fits: Sequence[Fit], count: int, images_at: Callable[[int], Images]) -> Iterator[tuple[Fit, np.ndarray]]:
    """Each fit's outputs, in chunks that follow the `count` rows of the images at its size."""
    by_base = defaultdict(list)
    for fit in fits:
        by_base[fit.base].append(fit)
    with bar("Scoring", count * len(fits)) as progress:
        for base, own in by_base.items():
            network, frozen = base.network, own[0].frozen_weights()
            trunk, images, model, loaded = Trunk(network, frozen), images_at(network.size), None, None
            for rows in np.split(np.arange(count), range(CHUNK, count, CHUNK)):
                tensors = trunk(images.pixels(rows))
                for fit in own:
                    if model is None:
                        model = tail(network, tensors, frozen | fit.weights())
                    elif fit is not loaded:
                        set_weights(model, fit.weights())
                    loaded = fit
                    yield fit, score(model, lambda at, held=tensors: [t[at] for t in held], rows - rows[0])  # type: ignore[misc]
                    progress.update(len(rows))
