"""Metrics under many weightings of the rows at once, which is what makes the bootstrap fast."""

import numpy as np

Values = dict[str, np.ndarray]  # for each metric, one value for each weighting

CLASS_METRICS = ("precision", "sensitivity", "specificity", "f1", "auc")


def ratio(top: np.ndarray, bottom: np.ndarray, empty: float = np.nan) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), empty), where=bottom > 0, dtype=float)


def auc(is_class: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a case of the class outscores another case; ties count half. `weights` is (row, weighting)."""
    others = np.flatnonzero(~is_class)
    others = others[np.argsort(scores[others])]
    below = np.zeros((len(others) + 1, weights.shape[1]), weights.dtype)
    np.cumsum(weights[others], axis=0, out=below[1:])
    left, right = (np.searchsorted(scores[others], scores[is_class], side) for side in ("left", "right"))  # type: ignore[call-overload]
    own = weights[is_class]
    wins = np.einsum("ij,ij->j", own, below[left] + below[right], dtype=float) / 2
    return ratio(wins, own.sum(0, dtype=float) * below[-1])


def macro_auc(truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    classes = probabilities.shape[1]
    return np.mean([auc(truth == k, probabilities[:, k], weights) for k in range(classes == 2, classes)], axis=0)


def from_confusion(confusion: np.ndarray) -> Values:
    """One class against the rest, from counts shaped (..., true, predicted) to values shaped (..., class)."""
    hits, actual, called = np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(-1), confusion.sum(-2)
    total = actual.sum(-1, keepdims=True)
    return {
        "accuracy": ratio(hits.sum(-1, keepdims=True), total) + np.zeros(hits.shape),
        "precision": ratio(hits, called, empty=0.0),
        "sensitivity": ratio(hits, actual),
        "specificity": ratio(total - actual - called + hits, total - actual),
        "f1": ratio(2 * hits, actual + called),
    }


def by_class(truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> Values:
    """Values shaped (weighting, class)."""
    classes = probabilities.shape[1]
    cells = np.eye(classes**2, dtype=weights.dtype)[truth * classes + probabilities.argmax(1)]
    values = from_confusion((weights.T @ cells).reshape(-1, classes, classes).astype(float))
    each = [auc(truth == k, probabilities[:, k], weights) for k in range(classes == 2, classes)]
    return values | {"auc": np.stack(each * 2 if classes == 2 else each, axis=1)}


def overall(
    truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, classes: tuple[str, ...], positive: str | None
) -> Values:
    """The positive class's figures; with no positive class, their means over the classes and each class's own."""
    each = by_class(truth, probabilities, weights)
    errors = ((probabilities - np.eye(len(classes))[truth]) ** 2).sum(1) / (2 if positive else 1)
    values = {"accuracy": each["accuracy"][:, 0], "balanced_accuracy": each["sensitivity"].mean(1)}
    for name in CLASS_METRICS:
        values[name] = each[name][:, classes.index(positive)] if positive else each[name].mean(1)
    values["brier"] = ratio(errors.astype(weights.dtype) @ weights, weights.sum(0))
    if not positive:
        values |= {f"{name}[{label}]": each[name][:, k] for k, label in enumerate(classes) for name in CLASS_METRICS}
    return values


def predictive_values(sensitivity: float, specificity: float, prevalence: float) -> tuple[float, float]:
    """The positive and the negative predictive value where the disease is this common."""
    true = np.array([sensitivity * prevalence, specificity * (1 - prevalence)])
    false = np.array([(1 - specificity) * (1 - prevalence), (1 - sensitivity) * prevalence])
    positive, negative = ratio(true, true + false).tolist()
    return positive, negative
