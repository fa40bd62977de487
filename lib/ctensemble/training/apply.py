"""Finished fits on new pictures. Fits of one network share one pass through its frozen layers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ctensemble.data.images import Images
from ctensemble.models.build import set_weights
from ctensemble.progress import bar
from ctensemble.training.learner import score, tail
from ctensemble.training.results import Fit

CHUNK = 192


def apply_fits(
    fits: Sequence[Fit], classes: int, count: int, images_at: Callable[[int], Images]
) -> Iterator[tuple[Fit, np.ndarray]]:
    """Each fit's outputs, in chunks that follow the `count` rows of the images at its size."""
    by_network = defaultdict(list)
    for fit in fits:
        by_network[fit.member.network].append(fit)
    with bar("Scoring", count * len(fits)) as progress:
        for network, own in by_network.items():
            trunk, images, model, loaded = own[0].trunk(), images_at(network.size), None, None
            for rows in np.split(np.arange(count), range(CHUNK, count, CHUNK)):
                tensors = trunk(images.pixels(rows))
                for fit in own:
                    if model is None:
                        model = tail(network, classes, tensors, fit.weights())
                    elif fit is not loaded:
                        set_weights(model, fit.weights())
                    loaded = fit
                    yield fit, score(model, lambda at, held=tensors: [t[at] for t in held], rows - rows[0])  # type: ignore[misc]
                    progress.update(len(rows))
