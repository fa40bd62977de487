"""Progress that shows both in JupyterLab and in the terminal that started papermill."""

import sys
from typing import Any, TextIO

from tqdm import tqdm


def _stream() -> TextIO:
    # A kernel copies its real standard error to the notebook as well as to its parent, except on Windows.
    return sys.stderr if sys.platform == "win32" or sys.__stderr__ is None else sys.__stderr__


def bar(description: str, total: float, unit: str = "", **options: Any) -> tqdm:
    """A bar with the time left. It appears only once the work has taken a second."""
    count = f" {{n_fmt}}/{{total_fmt}} {unit}" if unit else ""
    layout = f"{{desc}} {{percentage:3.0f}}%|{{bar:20}}|{count} {{elapsed}} spent, {{remaining}} left"
    return tqdm(desc=description, total=total, file=_stream(), bar_format=layout, delay=1, mininterval=1, **options)


class DownloadBar(tqdm):
    """For a library whose own bar would be a widget, and lie dead in the saved notebook and its report."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"file": _stream(), "delay": 1, "mininterval": 1})


def announce(message: str) -> None:
    tqdm.write(message, file=_stream())
