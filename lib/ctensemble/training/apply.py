"""Finished fits on new pictures. Fits of one network share one pass through its frozen layers."""

from collections.abc import Sequence

import numpy as np

from ctensemble.models.build import set_weights
from ctensemble.models.device import Model
from ctensemble.models.network import Network
from ctensemble.models.weights import Weights
from ctensemble.training.learner import score, tail
from ctensemble.training.trunk import Trunk, tensors_in


class Scorer:
    """One network, with the trained weights of each of its fits."""

    def __init__(self, network: Network, frozen: Weights, trained: Sequence[Weights]) -> None:
        self._network, self._frozen, self._trained = network, frozen, trained
        self._trunk = Trunk(network, frozen)
        self._tail: Model = None

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Each fit's outputs. The maps go through their records, so that they are rounded as in training."""
        rows, outputs = np.arange(len(pixels)), []
        tensors = tensors_in(self._trunk.records(rows, pixels))
        for weights in self._trained:
            if self._tail is None:
                self._tail = tail(self._network, tensors, self._frozen | weights)
            elif len(self._trained) > 1:
                set_weights(self._tail, weights)
            outputs.append(score(self._network, self._tail, lambda at: [one[at] for one in tensors], rows))
        return outputs
