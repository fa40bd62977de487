"""From an executed notebook to `report.ipynb` and `report.html`."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import nbformat

from ctensemble.errors import InputError
from ctensemble.report import html
from ctensemble.report.cells import reported_cells, title_of
from ctensemble.storage.files import read_json, write

WIDGET = "application/vnd.jupyter.widget-view+json"


def read_notebook(path: Path) -> Any:
    try:
        return nbformat.read(path, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(f"Cannot read the notebook {path}: {error}") from error


def _mark(output: Any) -> dict[str, Any]:
    return output.get("metadata", {}).get("ctensemble", {})


def answer_of(notebook: Any) -> Any:
    """The output that a page ends with, if the notebook got that far. Its mark says where the results lie."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return next((output for output in reversed(outputs) if "folder" in _mark(output)), None)


def _is_bare_widget(output: Any) -> bool:
    """Such as a library's progress bar, whose text is that of its first moment."""
    return WIDGET in (data := output.get("data", {})) and set(data) <= {WIDGET, "text/plain"}


def without_noise(notebook: Any) -> Any:
    """Progress bars and logs are on standard error. A widget needs a live kernel, and has a still form too."""
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [
                output for output in cell.outputs if output.get("name") != "stderr" and not _is_bare_widget(output)
            ]
            for output in cell.outputs:
                output.get("data", {}).pop(WIDGET, None)
    notebook.metadata.pop("widgets", None)
    return notebook


def export(path: Path, folder: Path | None = None) -> Path:
    """Write the report into the notebook's output folder, or else into `folder`, or else beside the notebook."""
    from nbconvert import HTMLExporter

    notebook = without_noise(read_notebook(path))
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    failed = any(output.output_type == "error" for cell in code for output in cell.outputs)
    if failed or not code or code[-1].execution_count is None:
        raise InputError(f"{path} has not been run to its end. Run every cell, save it, and try again.")
    page = deepcopy(notebook)
    page.cells = reported_cells(page, _mark(answer_of(notebook) or {}).get("facts", ()))
    for cell in page.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if not _mark(output)]
    if answer := answer_of(notebook):
        recorded = _mark(answer)
        moved = path.name == "report.ipynb" and (path.parent / recorded["marker"]).exists()
        folder = path.parent if moved else Path(recorded["folder"])
        held = read_json(marker) if (marker := folder / recorded["marker"]).exists() else {}
        if not held or recorded.get("identity", held["identity"]) != held["identity"]:
            raise InputError(f"The results of {path} are no longer in {folder}. Run the notebook again.")
        page.cells.insert(1, nbformat.v4.new_code_cell(outputs=[answer]))
    exporter = HTMLExporter(
        template_name="basic", exclude_input=True, exclude_output_prompt=True, exclude_input_prompt=True
    )
    body, _ = exporter.from_notebook_node(page)
    report = folder / "report.html" if folder else path.with_suffix(".html")
    write(report, html.document(title_of(page.cells, path.stem), body))
    if folder:
        write(folder / "report.ipynb", nbformat.writes(notebook))
    return report
