"""Scores side by side."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctensemble.figures.style import COLOURS, one_panel, wrapped
from ctensemble.wording import plain

MARKERS = "osD^vPX*"


def dots(
    table: pd.DataFrame, row: str, series: str, label: str, ax: Axes | None = None, kinds: Sequence[str] = ()
) -> Axes:
    """`value` for each `row` and `series`, with a bar from `low` to `high` where the table has them."""
    rows, kinds = list(table[row].unique()), list(kinds or table[series].unique())
    ax = ax or one_panel(None, height := 1.3 + len(rows) * (0.2 + 0.1 * len(kinds)), 8 / height)
    for index, kind in enumerate(kinds):
        own, colour = table[table[series] == kind], COLOURS[index % len(COLOURS)]
        if own.empty:
            continue
        heights = pd.Index(rows).get_indexer(own[row]) + 0.6 * ((index + 0.5) / len(kinds) - 0.5)
        ax.plot(
            own["value"], heights, linestyle="", marker=MARKERS[index % len(MARKERS)], color=colour, label=plain(kind)
        )
        if "low" in own:
            ax.hlines(heights, own["low"], own["high"], color=colour)
    ax.set_yticks(range(len(rows)), [wrapped(name, 44, 2) for name in rows])
    ax.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    ax.grid(axis="x", color="0.92")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def columns_as_dots(table: pd.DataFrame, names: Sequence[str], series: Sequence[str], label: str) -> Axes:
    rows = table.assign(row=table[list(names)].astype(str).agg(", ".join, axis=1))
    return dots(rows.melt("row", list(series), "series").dropna(), "row", "series", label)


def comparison(tables: Mapping[str, pd.DataFrame], metric: str = "accuracy", chance: float | None = None) -> Figure:
    """A panel of scores for each cohort, on one scale and with one legend."""
    heights = [0.9 + max(0.36, 0.13 * table["series"].nunique()) * table["row"].nunique() for table in tables.values()]
    figure = Figure((9, sum(heights) + 0.6), layout="constrained")
    axes = figure.subplots(len(tables), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    kinds = sorted({kind for table in tables.values() for kind in table["series"]})
    entries: dict[str, Artist] = {}
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        dots(table, "row", "series", "", ax, kinds).set_title(title, loc="left", fontweight="bold")
        entries |= {str(line.get_label()): line for line in ax.lines}
        ax.legend().remove()
        if chance is not None:
            ax.axvline(chance, color="0.5", linestyle=":")
    axes[-1].set_xlabel(f"{metric}, with its 95% interval")
    figure.legend(handles=entries.values(), loc="outside upper center", ncols=4)
    return figure
