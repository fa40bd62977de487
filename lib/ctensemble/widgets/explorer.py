"""What the explorers share: controls above a view that is drawn again when one changes."""

import io
from typing import Any

import ipywidgets as widgets
from IPython.display import display
from matplotlib.figure import Figure

from ctensemble.predictions import Predictions
from ctensemble.report import html
from ctensemble.runs.run import Run

PADDING = ".ctensemble th, .ctensemble td { padding: .1em .7em; text-align: left; line-height: 1.5; }"


class Explorer:
    def __init__(self, rows: list[list[Any]]) -> None:
        self.view = widgets.HTML().add_class("ctensemble")
        self.widget = widgets.VBox([*(widgets.HBox(row, layout={"flex_flow": "row wrap"}) for row in rows), self.view])
        for control in (control for row in rows for control in row):
            control.style.description_width = "initial"
            control.observe(self.refresh, "value")
        self.refresh()

    def draw(self) -> str:
        raise NotImplementedError

    def still(self) -> str:
        return self._drawn

    def refresh(self, change: object = None) -> None:
        self._drawn = self.draw()
        self.view.value = f"<style>{PADDING} .still-{self.view.model_id} {{ display: none; }}</style>{self._drawn}"

    def _ipython_display_(self) -> None:
        """Two outputs. A live widget hides the still picture; in a reopened notebook, that hides the dead widget."""
        own = f"still-{self.view.model_id}"
        dead = f".jp-OutputArea-child:has(+ * .{own}):not(:has(.ctensemble))"
        style = f"<style>{PADDING} {dead} {{ display: none; }}</style>"
        display(self.widget._repr_mimebundle_() | {"text/plain": ""}, raw=True)
        still = f'{style}<div class="ctensemble {own}">{self.still()}</div>'
        display({"text/html": still, "text/plain": type(self).__name__}, raw=True)


def repeat_choice(run: Run) -> widgets.Dropdown:
    """Each repeat is a whole cross-validation. With only one, there is nothing to show."""
    repeats = sorted({fold.repeat for fold in run.headline_folds})
    options = [(f"{repeat} of {len(repeats)}", repeat) for repeat in repeats]
    return widgets.Dropdown(options=options, description="Repeat", layout={"display": None if repeats[1:] else "none"})


class RowChoice:
    """Validation rows, until the user asks for the test rows."""

    def __init__(self, run: Run) -> None:
        self._inferred = run.info["data"]["inferred"]
        self.rows = run.predictions.select(protocol=run.protocol, experiment="main")
        self.repeat = repeat_choice(run)
        folds = [(f"fold {fold}", fold) for fold in self.rows.table["fold"].unique().tolist()]
        self.fold = widgets.Dropdown(options=[("all folds", 0), *folds], description="Rows of")
        self.test = widgets.Checkbox(False, description="Show test rows (exploratory)", indent=False)
        self.controls = [self.repeat, self.fold, self.test]

    def chosen(self, rows: Predictions) -> Predictions:
        rows = rows.select(role="test" if self.test.value else "validation", repeat=self.repeat.value)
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
