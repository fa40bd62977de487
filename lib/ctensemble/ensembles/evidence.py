"""Fusion rules that weigh evidence instead of averaging it."""

import numpy as np
from scipy.optimize import brentq

from ctensemble.ensembles.base import Ensemble, member_accuracy


def _skill(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each member's accuracy above chance, kept off 0 and 1."""
    chance = 1 / X.shape[2]
    return ((member_accuracy(X, y) - chance) / (1 - chance)).clip(0.05, 0.95)


class DempsterShafer(Ensemble):
    """Dempster's rule. Each member backs the classes as far as it has skill, and leaves the rest undecided."""

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        self.reliability_ = _skill(X, y)

    def _support(self, X: np.ndarray) -> np.ndarray:
        doubt = 1 - self.reliability_
        belief = (X * self.reliability_[:, None] + doubt[:, None]).prod(1) - doubt.prod()
        return belief + doubt.prod() / X.shape[2]


class ChoquetIntegral(Ensemble):
    """The Choquet integral over Sugeno's measure, whose densities are the members' skills."""

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        self.densities_ = densities = _skill(X, y)
        excess = densities.sum() - 1
        if len(densities) == 1 or abs(excess) < 1e-6:
            self.interaction_ = 0.0
        else:  # the value at which all members together measure 1
            bracket = (-1, -1e-9) if excess > 0 else (1e-9, 1e4)
            self.interaction_ = brentq(lambda value: (np.prod(1 + value * densities) - 1) / value - 1, *bracket)

    def _support(self, X: np.ndarray) -> np.ndarray:
        order = np.argsort(-X, axis=1)
        ranked, densities = np.take_along_axis(X, order, 1), self.densities_[order]
        if self.interaction_:
            measure = (np.cumprod(1 + self.interaction_ * densities, axis=1) - 1) / self.interaction_
        else:
            measure = np.cumsum(densities, axis=1)
        return (ranked * np.diff(measure, axis=1, prepend=0)).sum(1)


class RankFusion(Ensemble):
    """The mean rank of each score among that member's scores on the rows that this was fitted on.

    A case's result therefore never depends on the other cases that are scored with it.
    """

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        self.sorted_ = np.sort(X, axis=0)
        self.shares_ = np.bincount(y, minlength=X.shape[2]) / len(y)

    def _support(self, X: np.ndarray) -> np.ndarray:
        ranks, steps = np.empty(X.shape), (np.arange(len(self.sorted_)) + 0.5) / len(self.sorted_)
        for member, label in np.ndindex(X.shape[1:]):
            ranks[:, member, label] = np.interp(X[:, member, label], self.sorted_[:, member, label], steps)
        return ranks.mean(1) * self.shares_  # ranks alone would call every class equally often
