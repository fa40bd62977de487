"""Meta-learners on the members' probabilities."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression

from ctensemble.ensembles.base import Ensemble


class Stacking(Ensemble):
    def __init__(self, trees: int = 200, seed: int = 0) -> None:
        self.trees = trees
        self.seed = seed


class TwoLevelStacking(Stacking):
    """A random forest that regresses the one-hot label."""

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        forest = RandomForestRegressor(self.trees, max_depth=15, min_samples_split=20, random_state=self.seed)
        self.forest_ = forest.fit(X.reshape(len(X), -1), np.eye(len(self.classes_))[y])

    def _support(self, X: np.ndarray) -> np.ndarray:
        return self.forest_.predict(X.reshape(len(X), -1))


class ThreeLevelStacking(Stacking):
    """A random forest and extra trees, then logistic regression on their probabilities for the same rows."""

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        forests = (
            RandomForestClassifier(self.trees, max_depth=15, min_samples_split=30, random_state=self.seed),
            ExtraTreesClassifier(self.trees, max_depth=10, min_samples_split=20, random_state=self.seed),
        )
        self.forests_ = [forest.fit(X.reshape(len(X), -1), y) for forest in forests]
        self.top_ = LogisticRegression().fit(self._middle(X), y)

    def _middle(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([forest.predict_proba(X.reshape(len(X), -1)) for forest in self.forests_])

    def _support(self, X: np.ndarray) -> np.ndarray:
        return self.top_.predict_proba(self._middle(X)) @ np.eye(len(self.classes_))[self.top_.classes_]
