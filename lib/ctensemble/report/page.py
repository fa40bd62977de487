"""A notebook's page: it shows tables and figures, and keeps them until the folder is written."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, display

from ctensemble import cache
from ctensemble.data.cohort import Cohort
from ctensemble.figures.style import Drawn, render, use_style
from ctensemble.files import write
from ctensemble.report import html
from ctensemble.report.pseudonyms import Pseudonyms
from ctensemble.runs.folder import OutputFolder
from ctensemble.runs.tables import to_csv


class Page:
    """Nothing reaches the folder before `finish`, so a run that fails cannot damage an earlier one."""

    def __init__(self, folder: OutputFolder, cohort: Cohort | None = None, synthetic: bool = False) -> None:
        use_style()
        self.folder, self.pseudonyms = folder, Pseudonyms(cohort)
        self.files: dict[str, bytes | str | Path] = {}
        self.inferred = cohort is not None and cohort.inferred
        self._finished = False
        self._banners = html.banner(html.SYNTHETIC) * (synthetic or cohort is not None and cohort.synthetic)
        self._open()

    def _open(self) -> None:
        # The metadata tells `ctensemble report` where this notebook's results lie.
        self._metadata = {"ctensemble": {"folder": str(self.folder.path.resolve()), "marker": self.folder.marker}}
        waiting = HTML(self._banners + html.note("The answer appears here once the last cell has run."))
        self._top = display(waiting, display_id=True, metadata=self._metadata)

    def _show(self, markup: str) -> None:
        display(HTML(markup))

    def _show_picture(self, content: bytes, kind: str, caption: str) -> None:
        display(
            {f"image/{kind}": content, "text/plain": caption}, metadata={f"image/{kind}": {"alt": caption}}, raw=True
        )
        self._show(html.caption(caption))

    def _keep(self, name: str, content: bytes | str) -> None:
        self.files[name] = content
        if self._finished:  # a cell that is run again in JupyterLab
            write(self.folder.path / name, content)

    def qualified(self, caption: str) -> str:
        return caption + " Patients are inferred groups." * self.inferred

    def table(self, name: str, table: pd.DataFrame, caption: str) -> None:
        shown = self.pseudonyms.hide(table)
        self._keep(f"tables/{name}.csv", to_csv(shown))
        self._show(html.table(shown, self.qualified(caption)))

    def figure(self, name: str, drawn: Drawn, caption: str) -> None:
        """Plots are saved as PNG. Whatever shows a scan's pixels is saved as JPEG."""
        content, kind = render(drawn)
        self._keep(f"figures/{name}.{'jpg' if kind == 'jpeg' else kind}", content)
        self._show_picture(content, kind, caption)

    def note(self, text: str) -> None:
        self._show(html.note(text))

    def bullets(self, items: Iterable[str]) -> None:
        self._show(html.bullets(items))

    def publish(self, answer: str, info: dict[str, Any]) -> None:
        """Write the folder, and put `answer`, which is HTML, at the top."""
        if len(key := self.pseudonyms.key):
            self.files["pseudonyms.csv"] = to_csv(key)
        self.folder.write(self.files, info)
        self._finished = True
        self._close(self._banners + answer + html.note(html.NOT_A_DEVICE))
        cache.trim()

    def _close(self, top: str) -> None:
        if self._top is not None:
            self._top.update(HTML(top), metadata=self._metadata)


class PlainPage(Page):
    """A page with no notebook behind it, which writes `report.html` itself."""

    def __init__(self, title: str, folder: OutputFolder, cohort: Cohort) -> None:
        self._title = title
        self._blocks: list[str] = []
        super().__init__(folder, cohort)

    def _open(self) -> None:
        pass

    def _show(self, markup: str) -> None:
        self._blocks.append(markup)

    def _show_picture(self, content: bytes, kind: str, caption: str) -> None:
        self._show(html.picture(content, kind, caption))

    def _close(self, top: str) -> None:
        body = f"<h1>{html.escape(self._title)}</h1>{top}{''.join(self._blocks)}"
        write(self.folder.path / "report.html", html.document(self._title, body))
