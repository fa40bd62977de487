"""Calibration and thresholds from a few labelled rows, at a prevalence that is known from many more."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import expit, log_softmax, softmax

from ctensemble.calls import Aim, Call, cutoffs_at, logs
from ctensemble.stats.bootstrap import effective

FEWEST = 3  # groups of each class, to find a slope on
DOUBT = 0.3  # rows of each class that count as their opposite, so that a few that are all right ask for no certainty
CONVINCING = 2.0  # the gain in deviance at which half of a fitted slope or shift is believed
FLATTEST = 0.25  # the least spread of the logits: a fold's ranking is kept, even where it seems to be worth nothing


def weighted_to(truth: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1 that give the classes these shares."""
    return (shares * len(truth) / np.bincount(truth, minlength=len(shares)).clip(1))[truth]


def regress(
    inputs: np.ndarray, offset: np.ndarray | float, targets: np.ndarray, weights: np.ndarray, penalty: float = 1e-4
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method for softmax(offset + inputs @ slopes + biases), with `inputs` shaped (row, class, input).

    scikit-learn's regression has no offset, and no slope that the classes share.
    """
    rows, classes, count = inputs.shape
    design = np.concatenate([inputs, np.broadcast_to(np.eye(classes), (rows, classes, classes))], axis=2)
    ridge, found = np.r_[np.full(count, penalty), np.full(classes, 1e-6)], np.zeros(count + classes)
    for _ in range(100):
        stated = softmax(offset + design @ found, axis=1)
        centred = (design - np.einsum("rc,rcp->rp", stated, design)[:, None]).reshape(rows * classes, -1)
        curvature = centred.T @ (centred * (weights[:, None] * stated).reshape(-1, 1)) + np.diag(ridge)
        step = np.linalg.solve(curvature, (weights[:, None] * targets).ravel() @ centred - ridge * found)
        found += step / max(1, np.abs(step).max())  # a long step could overshoot
        if np.abs(step).max() < 1e-6:
            break
    return found[:count], found[count:]


def calibrate(
    probabilities: np.ndarray,
    truth: np.ndarray,
    group: np.ndarray,
    shares: np.ndarray,
    neutral: Sequence[np.ndarray] = (),
) -> Call:
    """Platt's scaling, shifted until the mean probability is the prevalence. On too few groups, only the shift.

    On a few dozen patients, much of a fitted slope and shift is noise. So a model that says "no evidence" by one of
    the `neutral` probabilities keeps its own scale and that point, as far as the rows do not contradict them.
    """
    logits, weights, exact = logs(probabilities), weighted_to(truth, shares), np.eye(len(shares))[truth]
    middle, groups = logits.mean(0), fewest_groups(truth, group, len(shares))
    spread = float((logits - middle).std() * 2)  # of the log odds

    def matched(slope: float) -> np.ndarray:
        return regress(logits[..., None][..., :0], slope * (logits - middle), exact, weights)[1] - slope * middle

    def deviance(slope: float, biases: np.ndarray) -> float:
        """As if each group were one row."""
        return -2 * effective(group) * np.mean(weights * (exact * log_softmax(slope * logits + biases, 1)).sum(1))

    def believed(gain: float) -> float:
        return float(expit(gain - CONVINCING)) if len(neutral) else 1.0

    slope = 1.0
    if groups >= FEWEST and spread > 1e-6:
        targets = (exact * exact.sum(0)[truth, None] + DOUBT) / (exact.sum(0)[truth, None] + DOUBT * len(shares))
        [found], _ = regress((logits - middle)[..., None] / spread, np.log(shares), targets, weights)
        slope = max(found, FLATTEST) / spread
        slope **= believed(deviance(1, matched(1)) - deviance(slope, matched(slope)))
    biases = matched(slope)
    own = min((logs(shares) - slope * logs(one) for one in neutral), key=partial(deviance, slope), default=biases)
    biases = own + believed(deviance(slope, own) - deviance(slope, biases)) * (biases - own)
    return Call(float(slope), biases.tolist(), chosen_on=groups * (groups >= FEWEST))


def fewest_groups(truth: np.ndarray, group: np.ndarray, classes: int) -> int:
    return min(len(set(group[truth == label])) for label in range(classes))


def cutoffs(calibrated: np.ndarray, truth: np.ndarray, shares: np.ndarray, aim: Aim, positive: int | None) -> list:
    """For honest probabilities, balanced accuracy is best with each class's prevalence as its cutoff."""
    if positive is None or not aim.given:
        return shares.tolist()
    kept, [share] = positive if aim.sensitivity else 1 - positive, aim.given.values()
    cutoff = keeping(calibrated[:, kept], truth == kept, share, weighted_to(truth, shares))
    return cutoffs_at(cutoff if aim.sensitivity else 1 - cutoff + 1e-8, positive)


def keeping(scores: np.ndarray, is_class: np.ndarray, share: float, weights: np.ndarray) -> float:
    """The score that a new case of the class reaches with the chance `share`.

    It falls below the k-th lowest of n with the chance k / (n + 1). Where n is too small for that to reach `share`,
    the cases that the probabilities expect among all the rows tell how much lower to go.
    """
    cutoff = np.quantile(scores[is_class], 1 - share, method="weibull")
    if (is_class.sum() + 1) * (1 - share) < 1 - 1e-9:
        cutoff = min(cutoff, np.quantile(scores, 1 - share, weights=scores * weights, method="inverted_cdf"))
    return float(cutoff)
