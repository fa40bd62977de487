"""Running a notebook headless, through papermill, into a report."""

import logging
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from ctensemble.errors import InputError, unknown
from ctensemble.library import RUNNING
from ctensemble.progress import announce
from ctensemble.recipe import load_recipe
from ctensemble.report.export import answer_of, export, read_notebook
from ctensemble.runs.folder import PARTIAL, is_vacant
from ctensemble.storage import cache


class NotebookFailed(Exception):
    """A notebook stopped for a reason other than bad input."""


class OwnKernel(AsyncKernelManager):
    """This very Python, whatever kernels the user has registered, over sockets that only this user can open."""

    running: Path | None = None  # the notebook, which the kernel is told

    def start_kernel(self, **options: Any) -> Any:
        return super().start_kernel(**options, env=os.environ | ({RUNNING: str(self.running)} if self.running else {}))

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        if os.name == "posix":
            self.transport, self.ip = "ipc", str(Path(tempfile.gettempdir()) / f"ctensemble-{uuid.uuid4().hex[:12]}")


def check_parameters(notebook: Path, parameters: Mapping[str, Any]) -> None:
    code = "\n".join(cell.source for cell in read_notebook(notebook).cells)
    known = list(papermill.inspect_notebook(_literal(notebook)))
    if study := re.search(r"""Study\(["']([^"']+)""", code):
        known = list(dict.fromkeys([*known, *load_recipe(study[1], project=str(notebook.parents[1])).values]))
    for name in parameters:
        if name not in known:
            raise unknown(f"parameter of {notebook.name}:", name, known)


def execute(notebook: Path, parameters: Mapping[str, Any]) -> Path:
    """The report's path. A failed run leaves its partial notebook, and says where."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    partial = cache.folder("partial") / f"{notebook.stem}-{uuid.uuid4().hex}.ipynb"
    out = Path(parameters["out"]) if parameters.get("out") else None
    try:
        papermill.execute_notebook(
            _literal(notebook),
            _literal(partial),
            dict(parameters),
            kernel_name="python3",
            kernel_manager_class=type("Kernel", (OwnKernel,), {"running": notebook}),
            progress_bar=False,
            shutdown_kernel="immediate",  # TensorFlow is slow to unload, and everything is on disk by then
        )
    except papermill.PapermillExecutionError as error:
        where = f"The partial notebook is {_keep(partial, out)}"
        if error.ename in ("InputError", "CannotWrite"):
            raise InputError(f"{error.evalue}\n{where}") from None
        raise NotebookFailed(f"{notebook.name} failed with {error.ename}: {error.evalue}\n{where}") from None
    except KeyboardInterrupt:
        if partial.exists():
            announce(f"\nStopped. The same command resumes. The partial notebook is {_keep(partial, out)}")
        raise
    except DeadKernelError:
        message = "The kernel died, perhaps for lack of memory. The same command resumes."
        raise NotebookFailed(f"{message} The partial notebook is {_keep(partial, out)}") from None
    if not answer_of(read_notebook(partial)):  # a notebook of the user's that opens no page
        out = out if out and is_vacant(out) else Path("outputs") / partial.stem[:-24]
    report = export(partial, out)
    partial.unlink()
    return report


def _keep(partial: Path, out: Path | None) -> Path:
    """Move the notebook to the run's folder, if one was named and is empty."""
    if out is None or not is_vacant(out):
        return partial
    out.mkdir(parents=True, exist_ok=True)
    return Path(shutil.move(partial, out / PARTIAL))


def _literal(path: Path) -> str:
    """Papermill reads braces in a path as placeholders."""
    return str(path).replace("{", "{{").replace("}", "}}")
