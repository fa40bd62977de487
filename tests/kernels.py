"""A live kernel on a copy of the project, started as JupyterLab starts one."""

import os
import re
from contextlib import contextmanager

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from ctensemble import library


class CellError(Exception):
    pass


class Live:
    def __init__(self, client, cells):
        self.client, self.cells = client, cells

    def run(self, *sources):
        """Returns what the last one displayed."""
        for source in sources:
            outputs = []
            reply = self.client.execute_interactive(source, output_hook=outputs.append, timeout=600)["content"]
            if reply["status"] != "ok":
                raise CellError(re.sub(r"\x1b\[[\d;]*m", "", "\n".join(reply["traceback"])))
        return "".join(
            one["content"].get("data", {}).get("text/html", one["content"].get("text", "")) for one in outputs
        )

    def at(self, text):
        return next(index for index, source in enumerate(self.cells) if text in source)

    def cell(self, text):
        return self.cells[self.at(text)]


@contextmanager
def live(project, name, **parameters):
    path = project / "notebooks" / library.notebooks()[name].name
    if not path.exists():
        library.copy_out(project)
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    cells[0] += "".join(f"\n{key} = {value!r}" for key, value in parameters.items())
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(cwd=path.parent, env=os.environ | {"JPY_SESSION_NAME": str(path)})
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        yield Live(client, cells)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
