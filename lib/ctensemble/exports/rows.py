"""Which fitted rules hold rows of their training data."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator

# Those that keep only coefficients, splits or summaries. Whatever is not listed may keep anything.
PACKAGES = ("linear_model", "tree", "ensemble", "naive_bayes", "discriminant_analysis", "neural_network", "pipeline")
CLASSES = ("StandardScaler", "LabelEncoder", "LinearSVC", "PCA")
OURS = ("MeanVote", "CalibratedVote", "DempsterShafer", "ChoquetIntegral", "Tempered")


def keeping_rows(value: Any) -> Iterator[str]:
    """The names of the estimators in it that do, or may."""
    if isinstance(value, BaseEstimator):
        name, (library, package, *_) = type(value).__name__, [*type(value).__module__.split("."), ""]
        stock = library == "sklearn" and (package in PACKAGES or name in CLASSES)
        if not (stock or library == "ctensemble" and name in OURS) or hasattr(value, "oob_decision_function_"):
            yield name
        value = vars(value)
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from keeping_rows(part)
