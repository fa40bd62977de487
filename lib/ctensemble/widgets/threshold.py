"""A threshold, and what it does to the ROC curve, the confusion matrix and the predictive values."""

from dataclasses import replace

import ipywidgets as widgets
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctensemble.figures import curves
from ctensemble.report import html
from ctensemble.runs.run import Run
from ctensemble.stats.metrics import predictive_values
from ctensemble.widgets.explorer import Explorer, RowChoice, quick_picture


class ThresholdExplorer(Explorer):
    def __init__(self, run: Run) -> None:
        self.run, self.choice = run, RowChoice(run)
        classes, positive = run.predictions.classes, run.predictions.positive
        self._rows = self.choice.rows.select(model=run.model)
        self.target = widgets.Dropdown(options=classes, value=positive or classes[0], description="Class")
        own = round(run.info.get("thresholds", {}).get(run.level, 0.5), 3)
        self.threshold = widgets.FloatSlider(
            own, min=0, max=1, step=0.001, readout_format=".3f", description="Threshold"
        )
        self.prevalence = widgets.FloatSlider(0.1, min=0.01, max=0.99, step=0.01, description="Prevalence")
        super().__init__([[self.threshold, self.prevalence], [self.target, *self.choice.controls]])

    def draw(self) -> str:
        rows, target = self.choice.chosen(self._rows).at(self.run.level), self.target.value
        is_target = (rows.table["label"] == target).to_numpy()
        called = rows.table[f"p_{target}"].to_numpy() >= self.threshold.value
        sensitivity, specificity = called[is_target].mean(), 1 - called[~is_target].mean()
        ppv, npv = predictive_values(sensitivity, specificity, self.prevalence.value)

        figure = Figure((7.6, 3.5))
        left, right = figure.subplots(
            1, 2, gridspec_kw={"left": 0.08, "right": 0.98, "bottom": 0.24, "top": 0.96, "wspace": 0.45}
        )
        curves.roc(replace(rows, positive=target), ax=left).plot(1 - specificity, sensitivity, "ko")
        names = target, f"not {target}"
        against_rest = pd.DataFrame({"label": np.where(is_target, *names), "predicted": np.where(called, *names)})
        curves.confusion(replace(rows, table=against_rest, classes=names), right)
        values = {"threshold": self.threshold.value, "sensitivity": sensitivity, "specificity": specificity}
        values |= {
            "prevalence": self.prevalence.value,
            "positive predictive value": ppv,
            "negative predictive value": npv,
        }
        picture = quick_picture(figure, f"ROC and confusion matrix for {self.run.level}s.")
        carry = (
            f"To call new {self.run.level}s at it: ctensemble predict RUN SCANS -p threshold {self.threshold.value:.3f}"
        )
        carry = html.note(carry) * (target == self.run.predictions.positive)
        return self.choice.warning() + html.table(pd.DataFrame([values])) + carry + picture
