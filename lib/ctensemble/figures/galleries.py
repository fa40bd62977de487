"""Slices, alone or under a heat map or a mask."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from PIL import Image

from ctensemble.figures.style import COLOURS, encoded, one_panel, wrapped
from ctensemble.readers.pictures import resize

HEAT, OPACITY = "inferno", 0.55
SIDE, LINE, LETTERS = 1.6, 0.14, 13.5  # a panel and a line of its title in inches, and the letters in an inch


def overlaid(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """In colour. The heat, from 0 to 1, is stretched over the picture."""
    colours = colormaps[HEAT](resize(heat.astype(np.float32), *picture.shape).clip(0, 1), bytes=True)[..., :3]
    return ((1 - OPACITY) * picture[..., None] + OPACITY * colours).astype(np.uint8)


def fitted(picture: np.ndarray, side: int) -> np.ndarray:
    """In its own proportions, with this longer side."""
    return resize(picture, *(max(1, round(side * own / max(picture.shape))) for own in picture.shape))


def as_jpeg(picture: np.ndarray) -> bytes:
    return encoded(Image.fromarray(picture), "jpeg", quality=80)


def show_slice(picture: np.ndarray, heat: np.ndarray | None = None, ax: Axes | None = None) -> Axes:
    ax = one_panel(ax, 3.2)
    shown = picture if heat is None else overlaid(picture, heat)
    ax.imshow(shown, cmap="gray", vmin=0, vmax=255, interpolation="bilinear", interpolation_stage="data")
    ax.set(xticks=[], yticks=[], frame_on=False, anchor="N")
    return ax


def gallery(
    pictures: Sequence[np.ndarray] | np.ndarray,
    titles: Sequence[str],
    masks: Sequence[np.ndarray] = (),
    heats: Sequence[np.ndarray | None] = (),
    columns: int = 6,
) -> Figure:
    """Masks and heat are stretched over their pictures."""
    columns, with_heat = min(columns, len(pictures)), any(heat is not None for heat in heats)
    rows, side = -(-len(pictures) // columns), min(SIDE, 10 / columns)
    titles = [wrapped(title, int(side * LETTERS)) for title in titles]
    height = side * min(1, max(len(one) / one.shape[1] for one in pictures)) + 0.15
    lines = sum(max(title.count("\n") + 1 for title in titles[at:][:columns]) for at in range(0, len(titles), columns))
    figure = Figure(((side + 0.07) * columns + 0.8 * with_heat, rows * height + LINE * lines), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(len(pictures))]
    for index, (ax, picture, title) in enumerate(zip(axes, pictures, titles, strict=True)):
        show_slice(picture, heats[index] if heats else None, ax).set_title(title, fontsize=8)
        if len(masks) and 0 < masks[index].mean() < 1:
            outline = resize(masks[index].astype(np.float32), *picture.shape)
            ax.contour(outline, [0.5], colors=COLOURS[1], linewidths=1.2, linestyles="solid")
    if with_heat:
        scale = ScalarMappable(cmap=HEAT)
        figure.colorbar(scale, ax=axes, label="heat", ticks=[0, 0.5, 1], shrink=0.9 / rows, aspect=12, pad=0.01)
    return figure


def heat_grid(pictures: Sequence[np.ndarray], maps: Mapping[str, np.ndarray], titles: Sequence[str]) -> Figure:
    """A row for each slice, and a column for each model; or, for one or two, the slices above their maps."""
    single, shown = len(maps) <= 2, ["", *maps]
    cells = [(model, row) for row in range(len(pictures)) for model in shown]
    if single:
        cells.sort(key=lambda cell: shown.index(cell[0]))
    return gallery(
        [pictures[row] for _, row in cells],
        [model or titles[row] for model, row in cells],
        heats=[maps[model][row] if model else None for model, row in cells],
        columns=len(pictures) if single else len(shown),
    )
