"""Slices, alone or under a heat map or a mask."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctensemble.figures.style import COLOURS, one_panel, panels


def show_slice(picture: np.ndarray, heat: np.ndarray | None = None, ax: Axes | None = None) -> Axes:
    ax = one_panel(ax, 3.2)
    ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
    if heat is not None:
        ax.imshow(heat, cmap="inferno", vmin=0, vmax=1, alpha=0.55)
    ax.set(xticks=[], yticks=[], frame_on=False)
    return ax


def gallery(
    pictures: Sequence[np.ndarray] | np.ndarray,
    titles: Sequence[str],
    masks: Sequence[np.ndarray] = (),
    heats: Sequence[np.ndarray | None] = (),
) -> Figure:
    figure, axes = panels(len(pictures), 1.85, columns=6, aspect=0.9)
    for index, (ax, picture, title) in enumerate(zip(axes, pictures, titles, strict=True)):
        show_slice(picture, heats[index] if heats else None, ax).set_title(title, fontsize=8)
        if len(masks) and 0 < masks[index].mean() < 1:
            ax.contour(masks[index], [0.5], colors=COLOURS[1], linewidths=1.2, linestyles="solid")
    return figure


def heat_grid(pictures: np.ndarray, maps: Mapping[str, np.ndarray], titles: Sequence[str]) -> Figure:
    """A row for each slice, and a column for each model; or, for one or two, the slices above their maps."""
    single, shown = len(maps) <= 2, ["", *maps]
    cells = [(model, row) for row in range(len(pictures)) for model in shown]
    if single:
        cells.sort(key=lambda cell: shown.index(cell[0]))
    figure, axes = panels(
        len(cells), min(2.0, 10 / len(shown)), columns=len(pictures) if single else len(shown), aspect=0.92
    )
    for ax, (model, row) in zip(axes, cells, strict=True):
        show_slice(pictures[row], maps[model][row] if model else None, ax).set_title(model or titles[row], fontsize=8)
    return figure
