"""What a report takes from a notebook's cells."""

from collections.abc import Collection
from typing import Any


def reported_cells(notebook: Any, facts: Collection[str] = ()) -> list[Any]:
    """A cell that is tagged `lesson` only teaches the method. One tagged `if-copies` needs `copies` among the facts."""

    def stays_out(tag: str) -> bool:
        return tag == "lesson" or tag.startswith("if-") and tag[3:] not in facts

    return [cell for cell in notebook["cells"] if not any(map(stays_out, cell["metadata"].get("tags", ())))]


def title_of(cells: list[Any], otherwise: str) -> str:
    texts = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown" and cell["source"])
    return next(texts, otherwise).splitlines()[0].lstrip("# ")
