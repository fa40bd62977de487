"""What the explorers share: controls above a view that is drawn again when one changes."""

import io
from typing import Any

import ipywidgets as widgets
from matplotlib.figure import Figure

from ctensemble.predictions import Predictions
from ctensemble.report import html
from ctensemble.runs.run import Run


class Explorer:
    def __init__(self, rows: list[list[Any]]) -> None:
        self.view = widgets.HTML()
        self.widget = widgets.VBox([*(widgets.HBox(row, layout={"flex_flow": "row wrap"}) for row in rows), self.view])
        for control in (control for row in rows for control in row):
            control.style.description_width = "initial"
            control.observe(self.refresh, "value")
        self.refresh()

    def draw(self) -> str:
        raise NotImplementedError

    def still(self) -> str:
        return self.view.value

    def refresh(self, change: object = None) -> None:
        self.view.value = self.draw()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """A front end shows the richest form that it knows, so nothing has to guess whether it is headless."""
        return self.widget._repr_mimebundle_(**options) | {"text/html": self.still(), "text/plain": type(self).__name__}


class RowChoice:
    """Validation rows, until the user asks for the test rows."""

    def __init__(self, run: Run) -> None:
        self._inferred = run.info["data"]["inferred"]
        self.rows = run.predictions.select(protocol=run.protocol, experiment="main", repeat=1)
        folds = [(f"fold {fold}", fold) for fold in self.rows.table["fold"].unique().tolist()]
        self.fold = widgets.Dropdown(options=[("all folds", 0), *folds], description="Rows of")
        self.test = widgets.Checkbox(False, description="Show test rows (exploratory)", indent=False)

    def chosen(self, rows: Predictions) -> Predictions:
        rows = rows.select(role="test" if self.test.value else "validation")
        return rows.select(fold=self.fold.value) if self.fold.value else rows

    def warning(self) -> str:
        groups = " Patients are inferred groups." * self._inferred
        if self.test.value:
            return html.banner(
                "Exploratory: these are test rows. A score that you tune here is not leak-free." + groups
            )
        pooled = " One fold's validation rows are another's test rows, so choose within one fold." * (
            not self.fold.value
        )
        return html.caption(f"Validation rows.{pooled}{groups}")


def quick_picture(figure: Figure, title: str) -> str:
    """With fixed margins and light compression, which is several times faster than a report's figure."""
    content = io.BytesIO()
    figure.savefig(content, format="png", pil_kwargs={"compress_level": 1})
    return html.picture(content.getvalue(), "png", title)
