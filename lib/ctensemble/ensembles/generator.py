"""Searching the combinations of members for soft votes that beat their own members."""

from itertools import combinations

import numpy as np

from ctensemble.ensembles.base import log_loss, member_accuracy
from ctensemble.ensembles.voting import Vote


class NoSuchEnsemble(LookupError):
    """Fewer combinations beat their members than `rank` asks for."""


class GeneratedEnsemble(Vote):
    """Of the first `count` winning combinations, smallest first: the one at `rank`, or with no rank the best.

    If none wins, the best is taken from all combinations, and `winners_` is empty.
    """

    def __init__(self, count: int = 5, rank: int | None = None) -> None:
        self.count = count
        self.rank = rank

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        members, alone = range(X.shape[1]), member_accuracy(X, y)
        sizes = range(min(2, len(members)), len(members) + 1)
        votes = {chosen: X[:, chosen].mean(1) for size in sizes for chosen in combinations(members, size)}
        accuracy = {chosen: (vote.argmax(1) == y).mean() for chosen, vote in votes.items()}
        self.winners_ = [chosen for chosen in votes if accuracy[chosen] > alone[list(chosen)].max()][: self.count]
        if self.rank is None:
            best = max(self.winners_ or votes, key=lambda chosen: (accuracy[chosen], -log_loss(votes[chosen], y)))
        elif self.rank <= len(self.winners_):
            best = self.winners_[self.rank - 1]
        else:
            raise NoSuchEnsemble
        self.weights_ = np.isin(members, best) / len(best)
