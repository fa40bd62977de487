"""Which classes a cohort has, which is positive, and a patient's label."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ctensemble.errors import InputError, listed, unknown

CONTROL_WORDS = {"normal", "normals", "control", "controls", "ctrl", "healthy", "negative", "neg", "benign", "false"}
NEGATIONS = {"no", "non", "not", "without"}


def is_control(label: str, others: Sequence[str] = ()) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold())
    joined = "".join(words)
    if joined in ("0", "00", "n") or label in ("-", "-1") or joined in CONTROL_WORDS:
        return True
    names = [re.sub(r"[\W_]", "", other).casefold() for other in others if other != label and not is_control(other)]
    if any(joined in (negation + name for negation in NEGATIONS) for name in names) or "noncovid" in joined:
        return True
    # "not normal" is the disease.
    return bool(NEGATIONS & set(words)) != bool(CONTROL_WORDS & set(words))


def spelling(label: str) -> str:
    """The same for labels that differ only in case, a full stop, a hyphen or space beside a letter, or a `.0`."""
    joined = re.sub(r"(?<=[^\W\d])[ _-]+(?=\w)|(?<=\w)[ _-]+(?=[^\W\d])", "", label.casefold().rstrip("."))
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", joined)


def one_spelling(labels: Iterable[str]) -> dict[str, str]:
    """Each label's commonest spelling."""
    counts = Counter(labels)
    chosen: dict[str, str] = {}
    for label, _ in counts.most_common():
        chosen.setdefault(spelling(label), label)
    return {label: chosen[spelling(label)] for label in counts}


def positive_class(classes: Sequence[str], given: object = None) -> str | None:
    """Of two classes, the one not named like a control. Three or more need none."""
    if given is not None:
        matches = [name for name in classes if spelling(name) == spelling(str(given))]
        if not matches:
            raise unknown("`positive` class", given, classes)
        return matches[0] if len(classes) == 2 else None
    if len(classes) > 2:
        return None
    diseased = [name for name in classes if not is_control(name, classes)]
    if len(diseased) != 1:
        raise InputError(
            f"It is unclear whether '{classes[0]}' or '{classes[1]}' is the disease. "
            "Name it in the `positive` parameter: -p positive CLASS"
        )
    return diseased[0]


def diseases(classes: Sequence[str], positive: str | None) -> list[int]:
    """The places of the classes that are no controls."""
    named = [at for at, name in enumerate(classes) if not is_control(name, classes)]
    return [classes.index(positive)] if positive else named or list(range(len(classes)))


def class_named(label: str, classes: Sequence[str], positive: str | None) -> str:
    """The class of that name, or nothing. Of two classes, any control's name means the control."""
    same = [name for name in classes if spelling(name) == spelling(label)]
    controls = [name for name in classes if positive and name != positive and is_control(name, classes)]
    return next(iter(same or (controls if is_control(label, classes) else [])), "")


def patient_labels(table: pd.DataFrame, positive: str | None) -> pd.Series:
    """A patient is positive if any slice is. Any other conflict is an error."""
    pairs = table[["patient", "label"]].drop_duplicates()
    mixed = pairs[pairs["patient"].duplicated(keep=False)]
    if positive is None and len(mixed):
        conflicts = mixed.groupby("patient")["label"].agg(" and ".join)
        raise InputError(listed("These patients have more than one label:", conflicts.index + ": " + conflicts))
    positives_last = np.argsort((pairs["label"] == positive).to_numpy(), kind="stable")
    return pairs.iloc[positives_last].drop_duplicates("patient", keep="last").set_index("patient")["label"]


def level_of(table: pd.DataFrame, positive: str | None) -> str:
    """`patient` wherever patients have several slices. Inferred groups are no patients, and one class has no AUC."""
    guessed = "inferred" in table and table["inferred"].any() and not table["volume"].any()
    several = table["patient"][table["patient"] != ""].duplicated().any()
    return "patient" if several and not guessed and patient_labels(table, positive).nunique() > 1 else "image"
