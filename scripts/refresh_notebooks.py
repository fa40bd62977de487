"""Run the notebooks on the phantom, and store their outputs in place, without logs, timestamps or local paths."""

import sys
import tempfile

import nbformat
from nbclient import NotebookClient

from ctensemble import library
from ctensemble.report.execute import OwnKernel
from ctensemble.report.export import read_notebook, without_noise


def refresh(name: str, folder: str) -> None:
    path = library.find_notebook(name)
    notebook = read_notebook(path)
    NotebookClient(notebook, kernel_manager_class=OwnKernel, record_timing=False, shutdown_kernel="immediate").execute(
        cwd=folder
    )
    for cell in without_noise(notebook).cells:
        if "outputs" in cell:  # the link leads into a folder that is about to be deleted
            cell.outputs = [output for output in cell.outputs if "Report: <a" not in str(output.get("data"))]
        for output in cell.get("outputs", ()):
            output.get("metadata", {}).pop("ctensemble", None)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or library.notebooks():
            refresh(chosen, scratch)
