"""From an executed notebook to `report.ipynb` and `report.html`."""

from pathlib import Path
from typing import Any

import nbformat

from ctensemble.errors import InputError
from ctensemble.files import write


def read_notebook(path: Path) -> Any:
    try:
        return nbformat.read(path, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(f"Cannot read the notebook {path}: {error}") from error


def destination(notebook: Any) -> dict[str, str] | None:
    """The folder and marker that the notebook's page recorded, if it got as far as opening one."""
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return next((found for output in outputs if (found := output.get("metadata", {}).get("ctensemble"))), None)


def without_noise(notebook: Any) -> Any:
    """Progress bars and logs are on standard error. A widget needs a live kernel, and has a still form too."""
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    notebook.metadata.pop("widgets", None)
    return notebook


def export(path: Path, folder: Path | None = None) -> Path:
    """Write the report into the notebook's output folder, or else into `folder`, or else beside the notebook."""
    from nbconvert import HTMLExporter

    from ctensemble.report import html

    notebook = without_noise(read_notebook(path))
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    failed = any(output.output_type == "error" for cell in code for output in cell.outputs)
    if failed or not code or code[-1].execution_count is None:
        raise InputError(f"{path} has not been run to its end. Run every cell, save it, and try again.")
    recorded = destination(notebook)
    if recorded:
        moved = path.name == "report.ipynb" and (path.parent / recorded["marker"]).exists()
        folder = path.parent if moved else Path(recorded["folder"])
        if not (folder / recorded["marker"]).exists():
            raise InputError(f"The results of {path} are no longer in {folder}. Run the notebook again.")
    exporter = HTMLExporter(
        template_name="basic", exclude_input=True, exclude_output_prompt=True, exclude_input_prompt=True
    )
    body, _ = exporter.from_notebook_node(notebook)
    headings = (cell.source.splitlines()[0] for cell in notebook.cells if cell.cell_type == "markdown" and cell.source)
    report = folder / "report.html" if folder else path.with_suffix(".html")
    write(report, html.document(next(headings, path.stem).lstrip("# "), body))
    if folder:
        write(folder / "report.ipynb", nbformat.writes(notebook))
    return report
