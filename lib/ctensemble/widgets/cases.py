"""A browser of test cases, by patient, kind of error and disagreement."""

from collections.abc import Sequence
from functools import lru_cache

import ipywidgets as widgets
import numpy as np
import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.data.load import assemble, open_source
from ctensemble.errors import InputError
from ctensemble.figures.galleries import as_jpeg, fitted, overlaid
from ctensemble.report import html
from ctensemble.report.patients import heat_scale
from ctensemble.runs.run import Run
from ctensemble.runs.scoring import DETECTOR, ensemble_maps, heat_method, heat_methods
from ctensemble.runs.tables import read_csv
from ctensemble.widgets.explorer import Explorer, repeat_choice

NO_HEAT, EVERYONE = "none", "all cases"
SIDE = 352  # px


def cohort_of(run: Run, sources: Sequence[str] | None) -> Cohort:
    """The run's scans again: a run folder holds no pixels."""
    data, advice = run.info["data"], "If the scans have moved, pass their place as `data`."
    try:
        opened = [open_source(place, data["labels"], data.get("columns")) for place in sources or data["sources"]]
        # By name, since another release may choose other slices of a volume.
        cohort = assemble(opened, run.preparation.reading, images=run.splits["image"].unique().tolist(), asked=True)
    except InputError as error:
        raise InputError(f"{error}\n{advice}") from error
    if not set(run.seen) <= set(cohort.table["key"]):
        raise InputError(f"These are not the scans that the run was made on. {advice}")
    return cohort.with_table(cohort.table[cohort.table["image"].isin(run.tested.table["image"])])


class CaseBrowser(Explorer):
    def __init__(self, run: Run, sources: Sequence[str] | None = None) -> None:
        self.run, self.cohort, self._obstacle = run, cohort_of(run, sources), ""
        try:
            run.check_models()
        except InputError as error:
            self._obstacle = f" There are no heat maps, and slices are shown as they were read. {error}"
        else:
            self.cohort = run.preparation(self.cohort)
        tested = run.tested.select(image=self.cohort.table["image"].tolist())
        rows, stacked = tested.stack([run.model, *run.members])
        self._probabilities, cases = stacked, rows.table.reset_index(drop=True)
        self._cases = cases.assign(
            kind=np.where(
                cases["label"] == cases["predicted"], "correct", cases["label"] + " called " + cases["predicted"]
            ),
            disagreement=np.ptp(stacked[:, 1:], axis=1).max(1),
            error=1 - stacked[np.arange(len(cases)), 0, rows.truth],
        )
        key = run.folder / "pseudonyms.csv"
        self._aliases = dict(read_csv(key).to_numpy()[:, ::-1]) if key.exists() else {}
        self._heat = lru_cache(maxsize=256)(self._new_heat)

        self.kind = widgets.Dropdown(options=[EVERYONE], description="Show")
        self.order = widgets.Dropdown(options=["error", "disagreement"], description="Worst first, by")
        self.patient = widgets.Dropdown(description="Inferred group" if run.info["data"]["inferred"] else "Patient")
        self.slice = widgets.IntSlider(1, min=1, max=1, description="Slice", continuous_update=False)
        self.repeat, methods = repeat_choice(run), heat_methods(run)
        self.method = widgets.Dropdown(options=[NO_HEAT, *methods * (not self._obstacle)], description="Heat map")
        self._list_kinds()
        self.repeat.observe(self._list_kinds, "value")
        self.kind.observe(self._list_patients, "value")
        self.order.observe(self._list_patients, "value")
        self.patient.observe(self._go_to_worst_slice, "value")
        super().__init__([[self.repeat, self.kind, self.order, self.patient], [self.slice, self.method]])

    def _list_kinds(self, change: object = None) -> None:
        self.kind.value = EVERYONE
        self.kind.options = [EVERYONE, *sorted(set(self._matching()["kind"]))]
        self._list_patients()

    def _matching(self) -> pd.DataFrame:
        cases = self._cases[self._cases["repeat"] == self.repeat.value]
        return cases if self.kind.value in (EVERYONE, None) else cases[cases["kind"] == self.kind.value]

    def _slices(self) -> pd.DataFrame:
        matching = self._matching()
        return matching[matching["patient"] == self.patient.value]

    def _list_patients(self, change: object = None) -> None:
        worst = self._matching().groupby("patient")[self.order.value].max().sort_values(ascending=False).index
        self.patient.options = [(self._alias(patient), patient) for patient in worst]
        self.patient.value = worst[0]
        self._go_to_worst_slice()

    def _go_to_worst_slice(self, change: object = None) -> None:
        if len(slices := self._slices()):
            self.slice.max = len(slices)
            self.slice.value = 1 + int(slices[self.order.value].argmax())

    def _alias(self, real: str) -> str:
        return self._aliases.get(real, "(pseudonym not in the key)") if self.run.info["data"]["private"] else real

    def _new_heat(self, index: int, method: str) -> np.ndarray:
        case = self._cases.loc[index]
        fold = next(fold for fold in self.run.headline_folds if fold[2:] == (case["repeat"], case["fold"]))
        target = self.run.predictions.classes.index(case["predicted"])
        return ensemble_maps(self.run, fold, self.cohort, self.cohort.rows([case["image"]]), [target], method)[
            self.run.model
        ][0]

    def draw(self, method: str | None = None) -> str:
        slices, method = self._slices(), method or self.method.value
        if slices.empty:  # between two changes that belong together
            return ""
        case = slices.iloc[min(self.slice.value, len(slices)) - 1]
        [view] = self.cohort.views(self.cohort.rows([case["image"]]))
        shown = (grey := fitted(view, SIDE))[..., None].repeat(3, 2)
        caption = f"{self._alias(case['image'])}: {case['label']}, called {case['predicted']}."
        caption += f" Test rows of fold {case['fold']}.{self._obstacle}"
        if method != NO_HEAT:
            predicted, shown = case["predicted"], np.hstack([shown, overlaid(grey, self._heat(case.name, method))])
            caption += f" {heat_method(self.run, method)}{f' for {predicted}' * (method != DETECTOR)}."
        models = pd.DataFrame({"model": [self.run.model, *self.run.members]})
        table = models.join(pd.DataFrame(self._probabilities[case.name], columns=self.run.predictions.columns))
        return html.picture(as_jpeg(shown), "jpeg", caption) + heat_scale() * (method != NO_HEAT) + html.table(table)

    def still(self) -> str:
        """With a heat map, which also builds the networks before the user asks for one."""
        return self.draw(self.method.options[:2][-1])
