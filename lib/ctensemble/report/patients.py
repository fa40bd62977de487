"""A card for each patient that `predict` scored: the call, the score along the scan, and the slices behind it."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from ctensemble.figures.galleries import HEAT, as_jpeg, fitted, overlaid
from ctensemble.readers.pictures import resize
from ctensemble.report import html
from ctensemble.report.pseudonyms import Pseudonyms
from ctensemble.runs.evidence import shown
from ctensemble.runs.predict import Prediction
from ctensemble.runs.run import Run
from ctensemble.runs.scoring import NO_GRADIENTS, ensemble_maps, heat_meaning, heat_methods

DRIVING = 3  # slices
MOST_WITH_GRADIENTS = 8  # patients: each takes a pass backwards through every network
MANY, LARGE, SMALL = 150, 288, 144  # patients; and a picture's side for fewer, and for more
WIDTH, HEIGHT = 270, 44  # of the score along a scan


class Cards:
    def __init__(self, result: Prediction, run: Run, pseudonyms: Pseudonyms) -> None:
        self.result, self.run, self.name = result, run, pseudonyms.name
        patients, columns = result.patients, run.predictions.columns
        self._slices = result.slices[columns].to_numpy()
        self._rows = result.slices.groupby("patient").indices
        self._scans = result.scans.set_index("scan") if len(result.scans) else None
        self._side = LARGE if len(patients) <= MANY else SMALL
        suspicion = patients[columns].to_numpy()[:, run.diseases]
        called = pd.Index(run.predictions.classes).get_indexer(patients["predicted"])
        ill = np.isin(called, run.diseases)
        target = np.where(ill, called, np.take(run.diseases, suspicion.argmax(1)))  # the class that the card is about
        each = result.by_fold[:, np.arange(len(patients)), target]
        table = patients.assign(target=target, **{"lowest fold": each.min(0), "highest fold": each.max(0)})
        self.table = table.iloc[np.lexsort((-suspicion.max(1), called, ~ill))]

    def _driving(self, patient: pd.Series) -> np.ndarray:
        rows = self._rows[patient["patient"]]
        return rows[np.argsort(-self._slices[rows, patient["target"]], kind="stable")[:DRIVING]]

    @cached_property
    def _heat(self) -> dict[int, np.ndarray]:
        """For the top slice: every patient's from a detector, and else the first few patients'."""
        if not (methods := heat_methods(self.run)):
            return {}
        patients = self.table if self.run.detects else self.table.head(MOST_WITH_GRADIENTS)
        rows = np.array([self._driving(patient)[0] for _, patient in patients.iterrows()])
        if self.result.maps is not None:
            return dict(zip(rows, self.result.maps[rows], strict=True))
        asked = self.run.headline_folds[0], self.result.cohort, rows, patients["target"].tolist(), methods[0]
        return dict(zip(rows, ensemble_maps(self.run, *asked)[self.run.model], strict=True))

    @property
    def legend(self) -> str:
        text = (
            "The most suspicious come first. The line is the score of each slice along the scan, and the dashed one "
            "the threshold for slices. The pictures are the highest slices, and grow at a click. A volume's slices "
            "count from #0, at the feet."
        )
        if not (methods := heat_methods(self.run)):
            return html.note(f"{text} {NO_GRADIENTS}")
        text += f" {heat_meaning(self.run, methods[0])}"
        if not self.run.detects:
            first = f", for the first {MOST_WITH_GRADIENTS} patients" * (len(self.table) > MOST_WITH_GRADIENTS)
            text += f" It is the first fold's{first}."
        return html.note(text) + heat_scale()

    def card(self, patient: pd.Series) -> str:
        target, rows = self.run.predictions.classes[patient["target"]], self._rows[patient["patient"]]
        spread = f" ({patient['lowest fold']:.2f} to {patient['highest fold']:.2f} over the folds)"
        lines = [f"Probability of {target}: {patient[f'p_{target}']:.2f}{spread * (len(self.result.by_fold) > 1)}."]
        lines += [f"Labelled {patient.get('label')}."] * bool(patient.get("label"))
        lines += ["This patient was in the training data."] * bool(patient.get("in_training"))
        title = f"{self.name('patient', patient['patient'])}: called {patient['predicted']}"
        facts = f"<h3>{html.escape(title)}</h3>{html.note(' '.join(lines))}"
        facts += html.banner(f"Warning: {patient['warning']}.") * bool(patient["warning"])
        own = self.result.cohort.table.iloc[rows]
        several = own["scan"][own["volume"]].nunique() > 1  # volumes, so that a slice's number needs its scan
        facts += "".join(self._along(own, patient["target"], several))
        pictures = "".join(self._pictures(self._driving(patient), patient["target"], several))
        return f'<section class="patient"><div>{facts}</div><div class="slices">{pictures}</div></section>'

    def _along(self, own: pd.DataFrame, target: int, with_scan: bool) -> Iterator[str]:
        """A line for each volume, and one for any pictures, in their files' order."""
        column = self.run.predictions.columns[target]
        threshold = (self.result.info["cutoffs"]["image"] or [0.5] * (target + 1))[target]
        for scan, slices in own.groupby(own["scan"].where(own["volume"], ""), sort=False):
            if scan and self._scans is not None and with_scan:
                alone = self._scans.loc[scan]
                yield html.note(f"{self.name('scan', scan)} alone: {alone[column]:.2f}, called {alone['predicted']}.")
            if len(slices) > 1:
                places = np.array([*map(_number, slices["image"])] if scan else range(1, len(slices) + 1))
                ends = (
                    [f"#{places.min()}", f"#{places.max()}"] if scan else ["first", f"last of {len(slices)} pictures"]
                )
                yield _line(places, self._slices[slices.index, target], threshold, ends)

    def _pictures(self, rows: np.ndarray, target: int, with_scan: bool) -> Iterator[str]:
        cohort = self.result.cohort
        for row in rows:
            own, picture = cohort.table.iloc[row], fitted(cohort.picture(row), self._side)
            place = f"slice #{_number(own['image'])}" if own["volume"] else self.name("image", own["image"])
            place += f" of {self.name('scan', own['scan'])}" if with_scan and own["volume"] else ""
            yield html.thumbnail(as_jpeg(picture), f"{place}: {self._slices[row, target]:.2f}")
            if row in self._heat:
                heat, box = np.zeros((own["height"], own["width"]), np.float32), cohort.box(row)
                found = shown(self._heat[row][None])[0] if self.run.detects else self._heat[row]
                heat[box] = resize(found.astype(np.float32), *heat[box].shape)
                yield html.thumbnail(as_jpeg(overlaid(picture, heat)), "its heat")


def heat_scale() -> str:
    colours = ",".join(map(to_hex, colormaps[HEAT](np.linspace(0, 1, 9))))
    style = f"padding:0 4em;print-color-adjust:exact;background:linear-gradient(90deg,{colours})"
    return f'<p class="caption">Heat: 0 <span style="{style}"></span> 1</p>'


def _number(image: str) -> int:
    return int(re.findall(r"\d+", image)[-1])


def _line(places: np.ndarray, scores: np.ndarray, threshold: float, ends: list[str]) -> str:
    """Written by hand, since a thousand of Matplotlib's would take minutes."""
    order, left = np.argsort(places), 12
    across, level = left + (WIDTH - left) * (places - places.min()) / np.ptp(places), 4 + HEIGHT * (1 - threshold)
    points = " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(across[order], 4 + HEIGHT * (1 - scores[order]), strict=True))
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT + 18}" role="img" aria-label="The score along the scan">'
        f'<path d="M{left} 4V{HEIGHT + 4}H{WIDTH}" fill="none" stroke="#8b949e"/>'
        f'<path d="M{left} {level:.0f}H{WIDTH}" stroke="#8b949e" stroke-dasharray="3"/>'
        f'<polyline points="{points}" fill="none" stroke="#0072b2" stroke-width="1.5"/>'
        f'<text y="9">1</text><text y="{HEIGHT + 6}">0</text><text x="{left}" y="{HEIGHT + 16}">{ends[0]}</text>'
        f'<text x="{WIDTH}" y="{HEIGHT + 16}" text-anchor="end">{ends[1]}</text></svg>'
    )
