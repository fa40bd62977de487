"""A flow diagram: steps down the left, and what each leaves out on the right."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ctensemble.figures.style import wrapped

WIDTH, GAP, LINE, PAD = 3.9, 0.3, 0.175, 0.1  # inches
ARROW = {"arrowstyle": "-|>", "color": "k", "linewidth": 1, "shrinkA": 0, "shrinkB": 0}


class Step(NamedTuple):
    lines: list[str]
    left_out: list[str]  # on the way to it


def flow(steps: Sequence[Step]) -> Figure:
    figure = Figure()
    ax, top, middle = figure.add_axes((0, 0, 1, 1)), PAD, PAD + WIDTH / 2

    def box(lines: list[str], left: float, top: float, colour: str) -> float:
        text = wrapped("\n".join(lines), 54, 4)
        height = LINE * (text.count("\n") + 1) + 2 * PAD
        ax.add_patch(Rectangle((left, top), WIDTH, height, facecolor=colour, edgecolor="k", linewidth=1))
        ax.text(left + PAD, top + height / 2, text, va="center", fontsize=9, linespacing=1.3)
        return height

    for at, step in enumerate(steps):
        start = top
        if step.left_out:
            height = box(step.left_out, PAD + WIDTH + GAP, top + GAP / 2, "0.95")
            level = top + (GAP + height) / 2
            ax.annotate("", (PAD + WIDTH + GAP, level), (middle, level), arrowprops=ARROW)
            top += height
        if at:
            top += GAP
            ax.annotate("", (middle, top), (middle, start), arrowprops=ARROW)
        top += box(step.lines, PAD, top, "w")
    width = 2 * PAD + WIDTH + (GAP + WIDTH) * any(step.left_out for step in steps)
    ax.set(xlim=(0, width), ylim=(top + PAD, 0))
    ax.set_axis_off()
    figure.set_size_inches(width, top + PAD)
    return figure
