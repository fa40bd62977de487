"""`predict`: tables and a report for new scans, and an external validation if they are labelled."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from ctensemble.calls import Aim
from ctensemble.clinical.questions import Names, Questions
from ctensemble.data.cohort import Cohort
from ctensemble.data.groups import with_groups
from ctensemble.data.lesions import with_lesions
from ctensemble.data.load import Columns, Place
from ctensemble.errors import InputError
from ctensemble.familiar.looks import warnings_for
from ctensemble.familiar.recognition import recognised
from ctensemble.predictions import Predictions, scans_of, units_of
from ctensemble.runs import operating
from ctensemble.runs.evidence import peaks
from ctensemble.runs.folder import Files, OutputFolder, held_in
from ctensemble.runs.masks import write_masks
from ctensemble.runs.run import Run
from ctensemble.runs.scans import load_scans
from ctensemble.runs.scoring import score_cohort, score_images
from ctensemble.runs.tables import to_csv
from ctensemble.stats.summary import COLUMNS, summarise
from ctensemble.storage.files import digest
from ctensemble.wording import counted

EXTERNAL, TRAINED, LOCAL = "external", "seen-in-training", "set-the-threshold"
UNCHECKED = "not-checked-against-training"
CANNOT_RECOGNISE = (
    "This is an exported model, which cannot recognise its training patients. If any are among these, their scores "
    "flatter it, so this is no external validation."
)
DOUBTFUL = 1 / 3  # of a patient's slices: with more warnings than that, the patient has one


@dataclass(frozen=True)
class Request:
    """How scans are to be read and called."""

    labels: Place | None = None
    columns: Columns = None
    threshold: float | None = None
    aim: Aim = Aim()
    local: Place | None = None  # labelled scans to set the thresholds on
    subgroups: Names = None
    reader: str | None = None
    lesion_masks: Place | None = None  # to score the heat maps against


@dataclass(frozen=True, eq=False)
class Prediction:
    folder: Path
    slices: pd.DataFrame  # predictions.csv
    patients: pd.DataFrame
    scans: pd.DataFrame  # empty unless some patient has several volumes
    metrics: pd.DataFrame  # empty without labels
    info: dict  # predict.json
    cohort: Cohort = field(repr=False)
    labelled: Predictions = field(repr=False)
    questions: Questions = field(repr=False)
    peaks: pd.DataFrame = field(repr=False)  # empty unless the model is a detector
    maps: np.ndarray | None = field(repr=False)  # a detector's, for each slice
    by_fold: np.ndarray = field(repr=False)  # the patients' probabilities, shaped (fold, patient, class)

    @property
    def summary(self) -> list[str]:
        calls = ", ".join(f"{count:,} {name}" for name, count in self.patients["predicted"].value_counts().items())
        lines = [f"{counted(len(self.slices), 'slice')} of {counted(len(self.patients), 'patient')}, called: {calls}."]
        cutoffs, index = self.info["cutoffs"], self.labelled.positive_index
        limits = [f"{own[index]:.3g} for {level}s" for level, own in cutoffs.items() if own and index is not None]
        rule = f"{self.labelled.positive} from {' and '.join(limits)}, " * bool(limits)
        lines.append(f"Calls: {rule}{self.info['cutoffs_from']}.")
        if ways := ", ".join(f"{count:,} by {way}" for way, count in self.info["recognised"].items()):
            lines.append(f"Patients who were in the training data: {ways}. They are marked, and scored apart.")
        return lines

    @property
    def warnings(self) -> list[str]:
        counts = self.slices["warning"][self.slices["warning"] != ""].value_counts()
        total = counted(len(self.slices), "slice")
        lines = [
            f"{count:,} of {total} {'is' if count == 1 else 'are'} not to be trusted: {why}."
            for why, count in counts.items()
        ]
        lines += [CANNOT_RECOGNISE] * (not self.info["recognises"])
        if not self.info["checked"]:
            lines.append("This run is from before 0.3.0, and cannot tell if a picture is unlike its training data.")
        return [*filter(None, [self.info["batch_warning"]]), *lines]


@contextmanager
def predict_scans(
    run: Run, scans: Sequence[Place], request: Request, out: Place | None
) -> Iterator[tuple[Prediction, OutputFolder, Files]]:
    """The result, and what is to be written where."""
    held_in(out, "predict.json")
    classes, positive = run.predictions.classes, run.predictions.positive
    request.aim.check(positive)
    run.check_models()
    for fold in run.headline_folds:
        getattr(run.predictions.parts[fold, run.model], "estimator", None)  # refuses a rule that is not trusted
    cohort = load_scans(run, scans, request.labels, request.columns)
    cohort = with_lesions(cohort, request.lesion_masks) if request.lesion_masks else cohort
    questions = Questions.of(cohort.facts, classes, positive, request.subgroups, reader=request.reader)
    if questions.content and not cohort.classes:
        raise InputError("`subgroups` and `reader` need labelled scans.")
    cutoffs, origin, local = _thresholds(run, request)
    masks = [bits.tobytes() for bits in cohort.lesions.values()]
    identity = digest(run.info["identity"], cohort.fingerprint, cutoffs, questions.content, *masks)
    folder = OutputFolder.of(out, "predict", f"predict-{run.model}", identity)

    cohort = _with_patients(cohort, run)
    known = _known(cohort, run)
    protocol = np.where(known != "", TRAINED, EXTERNAL if run.known else UNCHECKED)
    if local:
        shared = recognised(cohort, local.table["patient"], local.table["key"].tolist(), [])
        protocol = np.where((known == "") & (shared != ""), LOCAL, protocol)
    warnings, batch = warnings_for(cohort, run.looks)
    cohort = run.preparation(cohort)
    each, maps = score_images(run, len(cohort.table), cohort.images)
    found = operating.with_calls(operating.mean_of_folds(run, cohort, each[run.model], pd.Series(protocol)), cutoffs)
    maps = None if maps is None else maps.mean(0)
    where = pd.DataFrame() if maps is None else peaks(cohort, cohort.table["image"], maps)
    labelled = found.mapped(lambda rows: rows[rows["label"] != ""])
    metrics = summarise(labelled) if len(labelled.table) else pd.DataFrame(columns=COLUMNS)

    tables = {level: _table(found, level, warnings, len(metrics) > 0) for level in found.levels}
    tables = {level: own if run.known else own.drop(columns="in_training") for level, own in tables.items()}
    by_fold = operating.pooled_by_fold(run, each[run.model], units_of(found, "patient")[1])
    files: Files = {f"{level.replace('image', 'prediction')}s.csv": to_csv(own) for level, own in tables.items()}
    files |= {f"{name}.csv": to_csv(own) for name, own in (("metrics", metrics), ("peaks", where)) if len(own)}
    info = {"run": run.info["identity"], "model": run.model, "data": cohort.fingerprint, "cutoffs": cutoffs}
    info |= {"cutoffs_from": origin, "batch_warning": batch, "checked": run.looks is not None}
    info |= {"shown_as": cohort.shown_as, "recognises": run.known is not None}
    info["recognised"] = known[known != ""].groupby(cohort.table["patient"]).first().value_counts().to_dict()
    shown = tables["image"], tables["patient"], tables.get("scan", pd.DataFrame())
    with TemporaryDirectory() as scratch:
        for path in write_masks(cohort, Path(scratch, "masks")) if cohort.segmenter else ():
            files[path.relative_to(scratch).as_posix()] = path
        result = Prediction(folder.path, *shown, metrics, info, cohort, labelled, questions, where, maps, by_fold)
        yield result, folder, files


def _known(cohort: Cohort, run: Run) -> pd.Series:
    return recognised(cohort, *run.known) if run.known else pd.Series("", cohort.table.index)


def _thresholds(run: Run, request: Request) -> tuple[operating.Cutoffs, str, Cohort | None]:
    """The cutoffs, where they come from, and any local scans that set them."""
    if request.threshold is not None:
        if request.aim.given or request.local:
            raise InputError("`threshold` leaves nothing for `sensitivity`, `specificity` or --local to set.")
        given = operating.given_cutoffs(request.threshold, run.predictions.positive_index, run.level)
        return run.cutoffs | given, "as given", None
    aim = request.aim if request.aim.given else run.aim
    if request.local:
        local = _with_patients(load_scans(run, [request.local], None), run)
        new = _known(local, run) == ""
        if not (usable := new & (local.table["label"] != "")).any():
            raise InputError(
                f"--local needs patients who were not in the training data, labelled as "
                f"{' or '.join(run.predictions.classes)} by their folders or a manifest."
            )
        local = run.preparation(local.with_table(local.table[usable]))
        cutoffs = operating.cutoffs_from(operating.mean_of_folds(run, local, score_cohort(run, local), LOCAL), aim)
        return cutoffs, f"set for {aim} on {local.table['patient'].nunique():,} local patients", local
    if request.aim.given:
        if run.protocol != "leak-free" or not run.known:
            raise InputError("This holds no leak-free rows to set a threshold on. Give labelled scans with --local.")
        cutoffs = operating.cutoffs_from(run.tested.select(model=run.model), aim)
        return cutoffs, f"set for {aim} on the run's own test patients", None
    return run.cutoffs, f"the run's own, for {aim}" if run.decisions else "the most probable class", None


def _with_patients(cohort: Cohort, run: Run) -> Cohort:
    """An interval needs groups; without labels there is none, and a picture with no id stands for itself."""
    table = cohort.table
    if (table["label"] != "").all():
        classes, positive = run.predictions.classes, run.predictions.positive
        return with_groups(cohort.with_table(table, classes=classes, given_positive=positive))
    patients = table["patient"].where(table["patient"] != "", table["scan"])
    return cohort.with_table(table.assign(patient=patients, group=patients))


def _table(found: Predictions, level: str, warnings: pd.Series, with_labels: bool) -> pd.DataFrame:
    rows = found.at(level).table
    rows = rows.assign(in_training=rows["protocol"] == TRAINED, warning=warnings if level == "image" else "")
    front = ["image", "patient", "label", "in_training"]
    if level != "image":
        own = warnings.groupby(scans_of(found.table["image"]) if level == "scan" else found.table[level])
        rows = rows.assign(slices=rows[level].map(own.size()), warning=rows[level].map(own.agg(_commonest)))
        front = [*dict.fromkeys([level, "patient"]), "slices", "in_training", "label"]
    return rows[[*(name for name in front if with_labels or name != "label"), "predicted", *found.columns, "warning"]]


def _commonest(warnings: pd.Series) -> str:
    given = warnings[warnings != ""]
    if len(given) <= DOUBTFUL * len(warnings):
        return ""
    return f"{len(given)} of {len(warnings)} slices: " * (len(warnings) > 1) + given.mode()[0]
