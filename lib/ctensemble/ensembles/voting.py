"""Averages of the members' probabilities."""

import numpy as np
from scipy.special import softmax

from ctensemble.ensembles.base import Ensemble, best_temperature
from ctensemble.errors import unknown
from ctensemble.stats.metrics import from_confusion

METRICS = {"accuracy": "accuracy", "recall": "sensitivity", "precision": "precision", "f1": "f1"}
CELLS = 2**20  # draws times rows scored at once


class Vote(Ensemble):
    weights_: np.ndarray

    def _support(self, X: np.ndarray) -> np.ndarray:
        return np.einsum("rmc,m->rc", X, self.weights_)


class MeanVote(Vote):
    """Equal weights, unless others are given."""

    def __init__(self, weights: list[float] | None = None) -> None:
        self.weights = weights

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        weights = np.ones(X.shape[1]) if self.weights is None else np.array(self.weights, float)
        self.weights_ = weights / weights.sum()


class CalibratedVote(Vote):
    """The mean of the log probabilities, at the temperature that fits best."""

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        self.weights_ = np.full(X.shape[1], 1 / X.shape[1])
        self.temperature_ = best_temperature(np.log(X + 1e-8).mean(1), y)

    def _support(self, X: np.ndarray) -> np.ndarray:
        return softmax(np.log(X + 1e-8).mean(1) / self.temperature_, axis=1)


class WeightedAverage(Vote):
    """The best of many Dirichlet draws. Of equally good ones, that nearest to equal weights.

    Recall, precision and F1 are those of the class at `positive`, or their means over the classes.
    """

    def __init__(
        self, metric: str = "accuracy", positive: int | None = None, draws: int = 10_000, seed: int = 0
    ) -> None:
        self.metric = metric
        self.positive = positive
        self.draws = draws
        self.seed = seed

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        if self.metric not in METRICS:
            raise unknown("metric", self.metric, METRICS)
        drawn = np.random.default_rng(self.seed).dirichlet(np.ones(X.shape[1]), self.draws)
        blocks = np.array_split(drawn, -(-self.draws * len(y) // CELLS))
        each = from_confusion(np.concatenate([_confusions(block, X, y) for block in blocks]))[METRICS[self.metric]]
        scores = np.nan_to_num(each.mean(1) if self.positive is None else each[:, self.positive])
        self.weights_ = drawn[np.lexsort((drawn.var(1), -scores))[0]]


def _confusions(weights: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    classes = X.shape[2]
    best, called = weights @ X[..., 0].T, np.zeros((len(weights), len(y)), np.int8)
    for label in range(1, classes):
        support = weights @ X[..., label].T
        called = np.where(support > best, np.int8(label), called)
        np.maximum(best, support, out=best)
    truth = np.eye(classes, dtype=np.float32)[y]
    return np.stack([(called == label).astype(np.float32) @ truth for label in range(classes)], axis=2).astype(float)
