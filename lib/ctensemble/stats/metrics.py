"""Metrics under many weightings of the rows at once, which is what makes the bootstrap fast."""

import numpy as np

Values = dict[str, np.ndarray]  # for each metric, one value for each weighting

CLASS_METRICS = ("precision", "sensitivity", "specificity", "npv", "f1", "auc", "pr_auc")


def ratio(top: np.ndarray, bottom: np.ndarray, empty: float = np.nan) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), empty), where=bottom > 0, dtype=float)


def _below(scores: np.ndarray, weights: np.ndarray, asked: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weight of the `scores` below each one that is asked, of those not above it, and of all."""
    order = np.argsort(scores)
    running = np.zeros((len(scores) + 1, weights.shape[1]), weights.dtype)
    np.cumsum(weights[order], axis=0, out=running[1:])
    left, right = (np.searchsorted(scores[order], asked, side) for side in ("left", "right"))  # type: ignore[call-overload]
    return running[left], running[right], running[-1]


def ranking(is_class: np.ndarray, scores: np.ndarray, weights: np.ndarray, precision: bool = True) -> Values:
    """`auc` is the chance that a case of the class outscores another; ties count half. `pr_auc` is the mean precision
    at each case's score. `weights` is (row, weighting)."""
    own, cases = weights[is_class], scores[is_class]
    below, not_above, others = _below(scores[~is_class], weights[~is_class], cases)
    total = own.sum(0, dtype=float)
    values = {"auc": ratio(np.einsum("ij,ij->j", own, below + not_above, dtype=float) / 2, total * others)}
    if precision:
        missed, _, hits = _below(cases, own, cases)
        hits = np.maximum(hits - missed, own)  # rounding must not empty it
        values["pr_auc"] = ratio(np.einsum("ij,ij->j", own, hits / (hits + (others - below)), dtype=float), total)
    return values


def auc(is_class: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return ranking(is_class, scores, weights, precision=False)["auc"]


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
        "npv": ratio(total - actual - called + hits, np.where(called < total * (1 - 1e-9), total - called, 0)),
        "f1": ratio(2 * hits, actual + called),
    }


def by_class(
    truth: np.ndarray, probabilities: np.ndarray, calls: np.ndarray, weights: np.ndarray, only: int | None = None
) -> Values:
    """Values shaped (weighting, class). The costly ones can be found for `only` one class, and given for all."""
    classes = probabilities.shape[1]
    cells = np.eye(classes**2, dtype=weights.dtype)[truth * classes + calls]
    values = from_confusion((weights.T @ cells).reshape(-1, classes, classes).astype(float))
    each = [ranking(truth == k, probabilities[:, k], weights) for k in (range(classes) if only is None else [only])]
    return values | {name: np.stack([own[name] for own in each * (classes // len(each))], axis=1) for name in each[0]}


def overall(
    truth: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    classes: tuple[str, ...],
    positive: str | None,
    calls: np.ndarray,
) -> Values:
    """The positive class's figures; with no positive class, their means over the classes and each class's own."""
    each = by_class(truth, probabilities, calls, weights, classes.index(positive) if positive else None)
    errors = ((probabilities - np.eye(len(classes))[truth]) ** 2).sum(1) / (2 if positive else 1)
    values = {"accuracy": each["accuracy"][:, 0], "balanced_accuracy": each["sensitivity"].mean(1)}
    for name in CLASS_METRICS:
        values[name] = each[name][:, classes.index(positive)] if positive else each[name].mean(1)
    values["brier"] = ratio(errors.astype(weights.dtype) @ weights, weights.sum(0))
    if not positive:
        values |= {f"{name}[{label}]": each[name][:, k] for k, label in enumerate(classes) for name in CLASS_METRICS}
    return values


def net_benefit(is_class: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """True positives for each case, less the false ones at the odds of the threshold, if all from it up are treated."""
    treated = scores >= thresholds[:, None]
    return (treated & is_class).mean(1) - (treated & ~is_class).mean(1) * thresholds / (1 - thresholds)


def predictive_values(sensitivity: float, specificity: float, prevalence: float) -> tuple[float, float]:
    """The positive and the negative predictive value where the disease is this common."""
    true = np.array([sensitivity * prevalence, specificity * (1 - prevalence)])
    false = np.array([(1 - specificity) * (1 - prevalence), (1 - sensitivity) * prevalence])
    positive, negative = ratio(true, true + false).tolist()
    return positive, negative
