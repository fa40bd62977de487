"""A page: it shows tables and figures, and keeps them until its folder and report are written."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd
from IPython.display import HTML, display

from ctensemble.data.cohort import Cohort
from ctensemble.figures.style import Drawn, render, use_style
from ctensemble.library import RUNNING, running_notebook
from ctensemble.report import html
from ctensemble.report.cells import reported_cells, title_of
from ctensemble.report.pseudonyms import Pseudonyms
from ctensemble.runs.folder import Files, OutputFolder
from ctensemble.runs.tables import to_csv
from ctensemble.storage import cache
from ctensemble.storage.files import read_json

KEY = "Patients and files go by pseudonyms. The key is pseudonyms.csv, beside this report; do not pass it on."


class Block(NamedTuple):
    markup: str
    files: Files
    cell: str  # the code that made it
    runs: set[str]  # the identities of those that it describes


class Page:
    """Nothing reaches the folder before `publish`, so a run that fails cannot damage an earlier one.

    `namespace` is the notebook's `globals()`. Without one, nothing is displayed.
    """

    def __init__(
        self, title: str, cohort: Cohort | None = None, banner: str = "", namespace: Mapping[str, Any] = {}
    ) -> None:
        use_style()
        self.title, self.namespace, self.pseudonyms = title, namespace, Pseudonyms(cohort)
        self.blocks: dict[str, Block] = {}
        self.inferred = cohort is not None and cohort.inferred
        self.facts: set[str] = set()  # what holds of this run, for prose that is tagged `if-...`
        if cohort is not None and cohort.synthetic:
            banner = html.SYNTHETIC if set(cohort.sources.values()) == {"phantom"} else html.PARTLY_SYNTHETIC
        self._banners = html.banner(banner) * bool(banner)
        if self._banners:
            self.aside(self._banners)

    @property
    def cell(self) -> str:
        return self.namespace.get("In", [""])[-1].strip()

    def belongs_to(self, name: str) -> set[str]:
        return set()

    def _display(self, shown: Any, **options: Any) -> None:
        if "In" in self.namespace:
            display(shown, **options)

    def aside(self, markup: str) -> None:
        """Shown in the notebook, and not in the report."""
        self._display(HTML(markup), metadata={"ctensemble": {"aside": True}})

    def _add(self, name: str, markup: str, files: Files | None = None) -> None:
        self.blocks[name] = Block(markup, files or {}, self.cell, self.belongs_to(name))

    def show(self, name: str, markup: str, files: Files | None = None) -> None:
        self._add(name, markup, files)
        self._display(HTML(markup))

    def qualified(self, caption: str) -> str:
        return caption + " Patients are inferred groups." * self.inferred

    def table(self, name: str, table: pd.DataFrame, caption: str) -> None:
        shown, file = self.pseudonyms.hide(table), f"tables/{name}.csv"
        self.show(file, html.table(shown, self.qualified(caption)), {file: to_csv(shown)})

    def figure(self, name: str, drawn: Drawn, caption: str) -> None:
        versions, content, kind, width = render(drawn)
        files: Files = {f"figures/{name}.{ending}": own for ending, own in versions.items()}
        self._add(next(iter(files)), html.picture(content, kind, caption, width), files)
        details = {(mime := f"image/{kind}"): {"alt": caption, "width": width}}
        self._display({mime: content, "text/plain": caption}, metadata=details, raw=True)
        self._display(HTML(html.caption(caption)))

    def heading(self, text: str) -> None:
        self.show(markup := html.heading(text), markup)

    def note(self, text: str) -> None:
        self.show(text, html.note(text))

    def bullets(self, items: Iterable[str]) -> None:
        self.show(markup := html.bullets(items), markup)

    def publish(self, folder: OutputFolder, answer: str, info: dict[str, Any], files: Files | None = None) -> None:
        """Write the folder whole, and end the notebook with `answer`, which is HTML, and a link to the report."""
        answer, files = self._banners + answer + html.note(html.NOT_A_DEVICE), dict(files or {})
        notebook = running_notebook() if "In" in self.namespace else None
        for block in self.blocks.values():
            files |= block.files
        if len(key := self.pseudonyms.key):
            files["pseudonyms.csv"] = to_csv(key)
            answer += html.note(KEY)
        if not notebook or str(notebook) != os.environ.get(RUNNING):  # the command writes it from the whole notebook
            cells = reported_cells(read_json(notebook), self.facts) if notebook else []
            files["report.html"] = self._report(answer, cells)
        folder.write(files, info)
        # The metadata tells `ctensemble report` which output is the answer, and where the results lie.
        place = {"folder": str(folder.path.resolve()), "marker": folder.marker, "identity": folder.identity}
        self._display(HTML(answer), metadata={"ctensemble": place | {"facts": sorted(self.facts)}})
        report = folder.path / "report.html"
        link = quote(Path(os.path.relpath(report, notebook.parent if notebook else ".")).as_posix())
        self.aside(f'<p>Report: <a href="{link}">{html.escape(str(report))}</a></p>')
        cache.trim()

    def _report(self, answer: str, cells: list[dict[str, Any]]) -> str:
        """The saved notebook's prose around the blocks. Those of an unsaved cell follow the block before them."""
        sources, place = ["".join(cell["source"]).strip() for cell in cells], 0
        made: dict[int, str] = defaultdict(str)
        for block in self.blocks.values():
            place = sources.index(block.cell) if block.cell in sources else place
            made[place] += block.markup
        prose = [
            html.markdown(text) if cell["cell_type"] == "markdown" else ""
            for cell, text in zip(cells, sources, strict=True)
        ]
        first, *others = prose or [f"<h1>{html.escape(self.title)}</h1>"]
        body = first + answer + made[0] + "".join(text + made[at] for at, text in enumerate(others, 1))
        return html.document(title_of(cells, self.title), body)
