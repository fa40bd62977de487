"""Numbers, lists and columns' names in plain words."""

import re
from collections.abc import Iterable

PLAIN = {
    "auc": "AUC",
    "balanced_accuracy": "balanced accuracy",
    "brier": "Brier's score",
    "dice": "Dice",
    "f1": "F1",
    "in_training": "seen in training",
    "jaccard": "Jaccard",
    "mean_fold_auc": "mean of the folds' AUCs",
    "npv": "negative predictive value",
    "pr_auc": "area under the precision-recall curve",
    "precision": "positive predictive value",
    "px": "pixels a side",
}
OURS = ("batch_size", "learning_rate", "log_odds", "same_label", "same_patient", "time_steps", "weight_decay")


def plain(name: object) -> str:
    """Files keep the short names, which programs read. A name that may be the user's stays as it is."""
    if (name := str(name)).startswith("p_"):
        return f"probability of {name[2:]}"
    return name.replace("_", " ") if name in OURS else PLAIN.get(name) or re.sub(r"\bauc\b", "AUC", name)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * int(count != 1)}"


def joined(items: Iterable[str], word: str = "and") -> str:
    *first, last = items
    return f"{', '.join(first)} {word} {last}" if first else last
