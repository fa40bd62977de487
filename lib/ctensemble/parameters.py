"""A notebook's parameters, read so that a typo is refused and any cell can be run again."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctensemble.errors import unknown
from ctensemble.library import running_notebook, typed_path
from ctensemble.storage.files import read_json

REMEMBERED = "_ctensemble_parameters"
INJECTED = "# Parameters\n"  # how papermill's cell begins


def given_parameters(namespace: Any, options: Collection[str], keys: Iterable[str] = ()) -> dict[str, Any]:
    """Those that are not None. `namespace` is a notebook's `globals()`, or a dictionary.

    A name of the user's own among the parameters counts as one if their notebook reads it.
    """
    known, cells = [*options, *keys], namespace.get("In", [])
    counts = [len(names_in(cell, ast.Store) & set(options)) * (not cell.startswith(INJECTED)) for cell in cells]
    fewest = max(len(options) // 2 + 1, max(counts, default=0) - 2)  # tags do not reach a kernel, so count

    def lists_parameters(cell: str) -> bool:
        return cell.startswith(INJECTED) or len(names_in(cell, ast.Store) & set(options)) >= fewest

    start = max((at for at, count in enumerate(counts) if count >= fewest), default=0)
    listing = list(filter(lists_parameters, cells[start:]))
    named = names_in("\n".join(listing), ast.Store) if cells or "__name__" in namespace else set(namespace)
    if own := sorted(name for name in named - set(known) if not name.startswith("_")):
        code = notebook_code(namespace)
        read = set().union(*(names_in(cell, ast.Load) for cell in code))
        read = read.difference(*(names_in(cell, ast.Store) for cell in code if not lists_parameters(cell)))
        for name in set(own) - read:
            raise unknown("parameter", name, known)
    known += own

    if REMEMBERED not in namespace:
        given = {name: namespace.get(name) for name in known if name in named or _is_plain(namespace.get(name))}
    else:
        read_at, given = namespace[REMEMBERED]
        given = (given if read_at > start else {}) | _set_in(cells[max(read_at, start) :], listing, known, namespace)
    if cells:
        namespace[REMEMBERED] = len(cells), given
    return {name: value for name, value in given.items() if value is not None}


def _set_in(cells: list[str], listing: list[str], known: list[str], namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that these cells make. Some reuse a name for a result, as in `members = [Member(...)]`."""
    given: dict[str, Any] = {}
    for cell in cells:
        stored = names_in(cell, ast.Store)
        sets_only = stored <= set(known) and all(isinstance(node, ast.Assign) for node in _parsed(cell).body)
        if cell in listing or sets_only or cell is cells[-1]:
            values = {name: namespace.get(name) for name in stored & set(known)}
            given |= {name: value for name, value in values.items() if cell in listing or _is_plain(value)}
            given |= {name: value for name, value in _literals(cell) if name in known}
    return given


def _parsed(cell: str) -> ast.Module:
    """IPython's magics are passed over."""
    with suppress(SyntaxError):
        return ast.parse(re.sub(r"(?m)^[%!].*", "", cell))
    return ast.parse("")


def names_in(cell: str, use: type) -> set[str]:
    """Those that it stores, as a function's arguments too, or those that it loads."""
    nodes = list(ast.walk(_parsed(cell)))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}
    return names | {node.arg for node in nodes if isinstance(node, ast.arg) and use is ast.Store}


def _literals(cell: str) -> Iterator[tuple[str, Any]]:
    for node in _parsed(cell).body:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            with suppress(ValueError):
                yield node.targets[0].id, ast.literal_eval(node.value)


def notebook_code(namespace: Mapping[str, Any]) -> list[str]:
    """The cells that have been run, and those of the notebook as it was last saved."""
    saved = read_json(path)["cells"] if "In" in namespace and (path := running_notebook()) else []
    return [*namespace.get("In", ()), *("".join(cell["source"]) for cell in saved if cell["cell_type"] == "code")]


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | Path)


def places(value: Any) -> list[str]:
    """One path or name, a list of them, or several with commas between."""
    if not isinstance(value, list | tuple):
        text = str(value)
        value = [text] if len(text) < 255 and typed_path(text).exists() else [part.strip() for part in text.split(",")]
    return [str(path) if (path := typed_path(item)).exists() and item else str(item) for item in value]
