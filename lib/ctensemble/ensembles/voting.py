"""Averages of the members' probabilities."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from ctensemble.ensembles.base import Ensemble, NoSuchEnsemble, best_temperature
from ctensemble.errors import InputError


class MeanVote(Ensemble):
    """Equal weights, unless others are given, or a function that finds them from (probabilities, labels).

    Where that function returns None, the fold has no such ensemble.
    """

    def __init__(self, weights: Sequence[float] | Callable | None = None) -> None:
        self.weights = weights

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        given: Any = np.ones(X.shape[1]) if self.weights is None else self.weights
        if (weights := given(X, y) if callable(given) else given) is None:
            raise NoSuchEnsemble
        if np.shape(weights) != X.shape[1:2] or min(weights) < 0 or not sum(weights) > 0:
            raise InputError(f"A vote of {X.shape[1]} members needs as many weights, none below 0; not {weights}.")
        self.weights_ = np.divide(weights, sum(weights))

    def _support(self, X: np.ndarray) -> np.ndarray:
        return np.einsum("rmc,m->rc", X, self.weights_)

    def __getstate__(self) -> dict[str, Any]:
        """A run keeps the weights that were found, so it needs none of the code that found them."""
        return super().__getstate__() | {"weights": getattr(self, "weights_", self.weights)}


class CalibratedVote(Ensemble):
    """The mean of the log probabilities, at the temperature that fits best."""

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        self.temperature_ = best_temperature(np.log(X + 1e-8).mean(1), y)

    def _support(self, X: np.ndarray) -> np.ndarray:
        return softmax(np.log(X + 1e-8).mean(1) / self.temperature_, axis=1)
