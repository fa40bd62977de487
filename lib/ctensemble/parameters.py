"""A notebook's parameters: refusing unknown names, and reading text as the type that a setting has."""

import ast
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ctensemble.errors import InputError, unknown

WORDS = {"folds": ("given",), "trained_layers": ("all", "last-block"), "segmenter_layers": ("all", "last-block")}
MAY_BE_ZERO = ("seed", "split_seed", "copies", "dropout", "l2", "momentum", "weight_decay", "blur", "sample", "dense")
BELOW_ONE = ("dropout", "momentum", "holdout", "validation")
MAY_BE_EMPTY = ("others", "dense", "experiments")
BY_MEMBER = (
    "image_size",
    "epochs",
    "batch_size",
    "learning_rate",
    "trained_layers",
    "optimizer",
    "momentum",
    "decay",
    "keep",
    "pooling",
    "dropout",
    "l2",
    "mirror",
    "auxiliary",
)
LARGEST = {"image_size": 2048, "segmenter_size": 2048, "seed": 2**31, "split_seed": 2**31}


def given_parameters(namespace: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The parameters that are not None. Papermill only warns of a name that it does not know, so this refuses it."""
    injected = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters\n")]
    for node in ast.walk(ast.parse("\n".join(injected[-1:]))):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id not in known:
            raise unknown("parameter", node.id, known)
    return {name: namespace[name] for name in known if namespace.get(name) is not None}


def places(value: Any) -> list[str]:
    """One path or name, a list of them, or several with commas between."""
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    text = str(value)
    parts = [part.strip() for part in text.split(",")]
    return [text] if len(text) < 255 and Path(text).exists() else parts


def like(name: str, value: Any, example: Any) -> Any:
    """`value` as the type of `example`. `default=224,inception_v3=299` gives each member its own value."""
    if isinstance(example, dict):
        example = example["default"]
    if isinstance(value, str) and value.startswith("default="):
        value = dict(part.strip().partition("=")[::2] for part in value.split(","))
    if isinstance(value, dict):
        if isinstance(example, list) or name not in BY_MEMBER:
            raise InputError(f"`{name}` cannot differ by member.")
        if "default" not in value:
            raise InputError(f"`{name}` gives values for single members, so it also needs a `default`.")
        return {member: like(name, own, example) for member, own in value.items()}
    if not isinstance(example, list):
        return _scalar(name, value, example)
    items = value if isinstance(value, list | tuple) else [part for part in str(value).split(",") if part.strip()]
    if name in MAY_BE_EMPTY and [str(item).lower() for item in items] in ([], ["none"]):
        return []
    if not items or isinstance(items[0], str) and name == "members" and len(set(items)) < len(items):
        raise InputError(f"`{name}` needs one or more different values, with commas between; not '{value}'.")
    return [_scalar(name, item, example[0] if example else 1 if name == "dense" else "") for item in items]


def _scalar(name: str, value: Any, example: Any) -> Any:
    text = str(value).strip()
    if isinstance(example, bool):
        if text.lower() not in ("true", "false", "yes", "no", "1", "0"):
            raise InputError(f"`{name}` must be true or false, not '{value}'.")
        return text.lower() in ("true", "yes", "1")
    if text in WORDS.get(name, ()) or isinstance(example, str) and name not in WORDS:
        return text
    whole = not isinstance(example, float)
    zero = name in MAY_BE_ZERO or name.endswith("_layers") and name in WORDS
    try:
        number = int(text) if whole else float(text)
    except ValueError:
        number = math.nan
    top = 1 if name in BELOW_ONE else LARGEST.get(name, math.inf) + 1
    if not ((number > 0 or zero and number == 0 or name == "window") and abs(number) < top):
        kind = f"{'a whole number' if whole else 'a number'} {'from' if zero else 'above'} 0"
        limit = f" and below {top:,}" if top < math.inf else ""
        raise InputError(f"`{name}` must be {' or '.join([kind + limit, *WORDS.get(name, ())])}; not '{value}'.")
    return number
