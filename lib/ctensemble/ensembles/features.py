"""Classifiers on the members' joined features, shaped (row, feature)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ctensemble.ensembles.base import Ensemble

KERNELS = ("linear", "polynomial", "rbf")
MOST_ITERATIONS = 200_000


@dataclass(frozen=True, eq=False)
class Products:
    """Dot products and squared distances to the training rows, for each feature. Every kernel follows from them."""

    dots: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, train: np.ndarray) -> "Products":
        scaler = StandardScaler().fit(train)
        rows, train = (scaler.transform(x).astype(float) / np.sqrt(x.shape[1]) for x in (rows, train))
        dots = rows @ train.T
        return cls(dots, (rows**2).sum(1)[:, None] + (train**2).sum(1) - 2 * dots)


class KernelSVM(Ensemble):
    """A multiclass SVM. Its probabilities are the softmax of its decisions over `temperature`."""

    def __init__(
        self,
        kernel: str = "rbf",
        C: float = 1.0,
        gamma: float = 1.0,
        degree: int = 3,
        offset: float = 1.0,
        temperature: float = 1.0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.offset = offset
        self.temperature = temperature

    def _gram(self, products: Products) -> np.ndarray:
        if self.kernel == "rbf":
            return np.exp(-self.gamma * products.distances)
        return products.dots if self.kernel == "linear" else (self.gamma * products.dots + self.offset) ** self.degree

    def fit_products(self, products: Products, y: np.ndarray) -> "KernelSVM":
        self.machine_ = SVC(C=self.C, kernel="precomputed", max_iter=MOST_ITERATIONS).fit(self._gram(products), y)
        return self

    def decide(self, products: Products) -> np.ndarray:
        decisions = self.machine_.decision_function(self._gram(products))
        return decisions if decisions.ndim == 2 else decisions[:, None] * [-0.5, 0.5]

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        self.train_ = X
        self.fit_products(Products.of(X, X), y)

    def _support(self, X: np.ndarray) -> np.ndarray:
        return softmax(self.decide(Products.of(X, self.train_)) / self.temperature, axis=1)


class FeatureFusion(Ensemble):
    """One logistic regression on all the members' standardised features."""

    def __init__(self, C: float = 0.01) -> None:
        self.C = C

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        regression = LogisticRegression(C=self.C, max_iter=1000, class_weight="balanced")
        self.model_ = make_pipeline(StandardScaler(), regression).fit(X, y)

    def _support(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict_proba(X)
