"""What a report takes from a notebook's cells."""

from typing import Any


def reported_cells(notebook: Any) -> list[Any]:
    """Cells that are tagged `lesson` teach the method in the notebook, and stay out of its report."""
    return [cell for cell in notebook["cells"] if "lesson" not in cell["metadata"].get("tags", ())]


def title_of(cells: list[Any], otherwise: str) -> str:
    texts = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown" and cell["source"])
    return next(texts, otherwise).splitlines()[0].lstrip("# ")
