"""Members, weights and fusion rule, with the score that they give."""

from dataclasses import replace

import ipywidgets as widgets
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctensemble.decisions.choosing import decide
from ctensemble.ensembles import RULES, MeanVote
from ctensemble.figures import curves
from ctensemble.predictions import scored
from ctensemble.report import html
from ctensemble.runs.run import Run
from ctensemble.widgets.explorer import Explorer, RowChoice, quick_picture


class FusionExplorer(Explorer):
    def __init__(self, run: Run) -> None:
        self.run, self.choice = run, RowChoice(run)
        raw = (self.choice.rows.raw or self.choice.rows).select(model=run.members)
        self._rows, self._stacked = raw.with_crossed().stack(run.members)
        self.members = {name: widgets.Checkbox(True, description=name, indent=False) for name in run.members}
        self.weights = {
            name: widgets.FloatSlider(1, min=0, max=1, step=0.05, description="Weight") for name in run.members
        }
        self.rule = widgets.Dropdown(options=list(RULES), description="Rule")
        pairs = [[self.members[name], self.weights[name]] for name in run.members]
        super().__init__([*pairs, [self.rule, *self.choice.controls]])

    def draw(self) -> str:
        rule, rows = RULES[self.rule.value], self._rows.select(repeat=self.choice.repeat.value)
        for slider in self.weights.values():
            slider.disabled = rule is not MeanVote
        weights = np.array([self.members[n].value * (s.disabled or s.value) for n, s in self.weights.items()], float)
        if not weights.any():
            return html.note("Choose at least one member, with a weight above zero.")
        stacked = self._stacked[self._rows.table["repeat"] == self.choice.repeat.value][:, weights > 0]
        fused, truth = np.empty(stacked[:, 0].shape), rows.truth
        ensemble = MeanVote(weights[weights > 0].tolist()) if rule is MeanVote else rule()
        folds, validation = rows.table["fold"].to_numpy(), (rows.table["role"] != "test").to_numpy()
        for fold in np.unique(folds):
            own = folds == fold
            fused[own] = ensemble.fit(stacked[own & validation], truth[own & validation]).predict_proba(stacked[own])
        table = scored(rows.table.assign(model=self.rule.value), fused, rows.classes)
        prevalence = {fold: decision.prevalence for fold, decision in self.run.decisions.items()}
        decided, _ = decide(replace(rows, table=table), prevalence, self.run.aim)
        shown = self.choice.chosen(decided).at(self.run.level)
        values = curves.point_metrics(shown)
        figure = Figure((4, 3.5))
        curves.roc(shown, ax=figure.subplots(gridspec_kw={"left": 0.15, "right": 0.97, "bottom": 0.15, "top": 0.96}))
        scores = {"rule": self.rule.value} | {
            name: values[name] for name in ("auc", "sensitivity", "specificity", "accuracy", "brier")
        }
        return (
            self.choice.warning()
            + html.table(pd.DataFrame([scores]))
            + quick_picture(figure, f"ROC for {self.run.level}s.")
        )
