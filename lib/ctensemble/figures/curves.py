"""ROC, confusion, calibration and training curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import precision_recall_curve, roc_curve

from ctensemble.figures.style import COLOURS, PROTOCOL_COLOURS, one_panel, panels, wrapped
from ctensemble.predictions import Predictions
from ctensemble.stats.metrics import net_benefit, overall

GRID = np.linspace(0, 1, 401)
FEW_CLASSES = 4


def point_metrics(rows: Predictions) -> dict[str, float]:
    each = [
        overall(r.truth, r.probabilities, np.ones((len(r.table), 1)), r.classes, r.positive, r.calls)
        for _, r in rows.by("repeat")
    ]
    return {name: float(np.mean([values[name][0] for values in each])) for name in each[0]}


def _square(ax: Axes, across: str, up: str) -> Axes:
    ax.plot([0, 1], [0, 1], color="0.8", linestyle="-", linewidth=1, zorder=0)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel=across, ylabel=up)
    ax.legend(loc="lower right", frameon=True, edgecolor="none")  # a poor curve may pass behind it
    return ax


def roc(tested: Predictions, by: str = "model", level: str = "image", ax: Axes | None = None) -> Axes:
    """A curve for each value of `by`. With no positive class, the mean of each class's curve against the rest."""
    ax = one_panel(ax)
    for key, rows in tested.by(by):
        rows = rows.at(level)
        truth = rows.truth
        present = [
            k for k, name in enumerate(rows.classes) if rows.positive in (name, None) and 0 < (truth == k).mean() < 1
        ]
        if present:
            height = np.mean(
                [np.interp(GRID, *roc_curve(truth == k, rows.probabilities[:, k])[:2]) for k in present], 0
            )
            name = f"fold {key}" if by == "fold" else key
            ax.plot(np.r_[0, GRID], np.r_[0, height], label=f"{name}: AUC {point_metrics(rows)['auc']:.3f}")
    return _square(ax, "1 − specificity", "sensitivity")


def _names(classes: Sequence[str]) -> list[str]:
    """Short lines where they can lie flat under a few wide cells; else longer ones, which stand upright."""
    return [wrapped(name, 11, 4) if len(classes) <= FEW_CLASSES else wrapped(name, 24, 2) for name in classes]


def confusion(rows: Predictions, ax: Axes | None = None) -> Axes:
    if ax is None:
        return confusions([("", rows)]).axes[0]
    classes, names = rows.classes, _names(rows.classes)
    counts = np.bincount(rows.truth * len(classes) + rows.calls, minlength=len(classes) ** 2).reshape(len(classes), -1)
    shares, few = counts / np.maximum(counts.sum(1, keepdims=True), 1), len(classes) <= FEW_CLASSES
    ax.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "w" if shares[row, column] > 0.55 else "k"
        ax.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=colour, size=10 if few else 7)
    ticks = np.arange(len(classes)) + 0.5
    ax.set_xticks(ticks, names, fontsize=8, rotation=0 if few else 90)
    ax.set_yticks(ticks, names, fontsize=8)
    ax.set(xlabel="predicted", ylabel="true", ylim=(len(classes), 0))
    return ax


def confusions(titled: Sequence[tuple[str, Predictions]], columns: int = 5) -> Figure:
    """As many side by side as fit a page. The first of each row names the true classes."""
    names = _names(titled[0][1].classes)
    few, lines = len(names) <= FEW_CLASSES, max(name.count("\n") + 1 for name in names)
    side, beside = len(names) * (0.88 if few else 0.36), 1.2 if few else 2.0  # inches
    columns = max(1, min(columns, len(titled), int((11 - beside) / (side + 0.1))))
    rows, below = -(-len(titled) // columns), 0.15 * lines if few else 1.6
    figure = Figure((beside + columns * (side + 0.1), rows * (side * 0.85**few + below + 0.85)), layout="constrained")
    for index, (title, own) in enumerate(titled):
        ax = confusion(own, figure.add_subplot(rows, columns, index + 1))
        ax.set_title(wrapped(title, int(11 * side), 2))
        if index % columns:
            ax.set(ylabel="", yticklabels=[])
    return figure


def calibration(tested: Predictions, level: str = "image", ax: Axes | None = None) -> Axes:
    """For the positive class; with none, for the class that was predicted."""
    ax = one_panel(ax)
    for protocol, rows in tested.at(level).by("protocol"):
        chosen = rows.probabilities.argmax(1) if rows.positive is None else rows.classes.index(rows.positive)
        stated, happened = rows.probabilities[np.arange(len(rows.table)), chosen], rows.truth == chosen
        bins = np.array_split(np.argsort(stated), int(np.clip(len(stated) // 25, 2, 10)))
        points = np.array([(stated[one].mean(), happened[one].mean()) for one in bins if len(one)])
        ax.plot(*points.T, marker="o", label=f"{protocol}: Brier {point_metrics(rows)['brier']:.3f}")
    return _square(ax, "stated probability", "observed frequency")


def precision_recall(rows: Predictions, ax: Axes | None = None) -> Axes:
    ax, is_case = one_panel(ax), rows.truth == rows.positive_index
    precision, recall, _ = precision_recall_curve(is_case, rows.probabilities[:, rows.positive_index])
    ax.step(recall, precision, where="post", label=f"area {point_metrics(rows)['pr_auc']:.3f}")
    ax.axhline(is_case.mean(), color="0.6", linewidth=1, linestyle="-", label="prevalence")
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel="sensitivity", ylabel="positive predictive value")
    ax.legend(loc="best")
    return ax


def decision_curve(rows: Predictions, ax: Axes | None = None) -> Axes:
    """Vickers and Elkin's net benefit, over the risks at which one might act."""
    ax, prevalence = one_panel(ax), (rows.truth == rows.positive_index).mean()
    risks = np.linspace(0, min(0.95, max(0.3, 4 * prevalence)), 200)
    for model, own in rows.by("model"):
        is_case = own.truth == own.positive_index
        ax.plot(risks, net_benefit(is_case, own.probabilities[:, own.positive_index], risks), label=model)
    ax.plot(risks, net_benefit(is_case, np.ones(len(is_case)), risks), "-", color="0.6", lw=1, label="treat all")
    ax.axhline(0, color="k", linestyle="-", linewidth=1, label="treat none")
    ax.set(xlabel="risk at which one acts", ylabel="net benefit", ylim=(-0.2 * prevalence, 1.25 * prevalence))
    ax.legend(loc="upper right", ncols=2, fontsize=8)
    return ax


def losses(predictions: Predictions, models: Sequence[str], experiment: str = "main") -> Figure:
    """Each network's loss by epoch, as the mean over the folds."""
    figure, axes = panels(len(models), 3.0, columns=3, aspect=1.1)
    for ax, model in zip(axes, models, strict=True):
        for protocol in predictions.protocols:
            own = [
                part
                for (fold, name), part in predictions.parts.items()
                if (name, *fold[:2]) == (model, protocol, experiment)
            ]
            history = pd.DataFrame([epoch for fit in own for epoch in fit.history])
            if len(history):
                learning_curve(history.groupby("epoch").mean().reset_index(), protocol, ax)
        ax.set_title(model)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4 if models[1:] else 1)
    return figure


def learning_curve(history: pd.DataFrame, protocol: str = "", ax: Axes | None = None) -> Axes:
    ax, colour = one_panel(ax, 3.2, 1.3), PROTOCOL_COLOURS.get(protocol, COLOURS[0])
    for column, name, dashes, marker in ("loss", "training", "-", "."), ("validation_loss", "validation", "--", "x"):
        ax.plot(
            history["epoch"], history[column], color=colour, linestyle=dashes, marker=marker, label=f"{protocol} {name}"
        )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="epoch", ylabel="loss")
    return ax
