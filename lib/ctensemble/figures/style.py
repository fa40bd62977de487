"""One look for all figures, and turning a figure into a file."""

import io

import matplotlib.pyplot as plt
import seaborn as sns
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

Drawn = Axes | Figure

# Okabe and Ito's colours. Lines also differ in their dashes.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999"]
DASHES = ["-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), "-", "--"]
PROTOCOL_COLOURS = {"leak-free": COLOURS[0], "published": COLOURS[1]}


def use_style() -> None:
    sns.set_theme("notebook", "ticks", COLOURS, font_scale=0.82)
    plt.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=COLOURS) + cycler(linestyle=DASHES),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "figure.dpi": 96,
            "text.parse_math": False,  # a dollar sign in a label is a dollar sign
            "axes.formatter.use_mathtext": False,
        }
    )


def panels(count: int, size: float = 3.6, columns: int = 3, aspect: float = 1.0) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((size * aspect * columns, size * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def one_panel(ax: Axes | None, size: float = 4.2, aspect: float = 1.0) -> Axes:
    return ax or panels(1, size, aspect=aspect)[1][0]


def render(drawn: Drawn) -> tuple[bytes, str]:
    """The file's bytes and kind: `jpeg` if it shows scans, else a `png` with a small palette."""
    figure, raw, packed = drawn.get_figure(root=True), io.BytesIO(), io.BytesIO()
    assert figure is not None
    figure.savefig(raw, format="png", pil_kwargs={"compress_level": 0})
    plt.close(figure)
    picture = Image.open(raw).convert("RGB")
    if any(ax.images for ax in figure.axes):
        picture.save(packed, "jpeg", quality=80)
        return packed.getvalue(), "jpeg"
    picture.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(packed, "png")
    return packed.getvalue(), "png"
