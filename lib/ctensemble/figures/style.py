"""One look for all figures, and turning a figure into a file."""

import io
import textwrap
from functools import cache
from typing import NamedTuple
from unicodedata import east_asian_width

import matplotlib.pyplot as plt
import noto_cjk_sans_otc
import seaborn as sns
from cycler import cycler
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

Drawn = Axes | Figure

# Okabe and Ito's colours. Lines also differ in their dashes.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999"]
DASHES = ["-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), "-", "--"]
PROTOCOL_COLOURS = {"leak-free": COLOURS[0], "published": COLOURS[1]}

SCREEN, PRINT = 96, 300  # dots per inch


class Rendered(NamedTuple):
    files: dict[str, bytes]  # by their endings
    preview: bytes  # lighter, for a page
    kind: str  # the preview's
    width: int  # on a screen


@cache
def _east_asian_font() -> str:
    """Matplotlib's own has no Chinese, Japanese or Korean, and a server seldom has any other."""
    font_manager.fontManager.addfont(path := str(noto_cjk_sans_otc.FONT_PATH))
    return font_manager.FontProperties(fname=path).get_name()


def use_style() -> None:
    sns.set_theme("notebook", "ticks", COLOURS, font_scale=0.82)
    plt.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=COLOURS) + cycler(linestyle=DASHES),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "figure.dpi": SCREEN,
            "font.family": ["sans-serif", _east_asian_font()],
            "svg.hashsalt": "ctensemble",  # the same figure is the same file
            "text.parse_math": False,  # a dollar sign in a label is a dollar sign
            "axes.formatter.use_mathtext": False,
        }
    )


def wrapped(text: str, width: int, lines: int = 3) -> str:
    """Each of its lines within `width` letters, and cut short after `lines`. A Chinese one counts for two."""
    parts = []
    for line in str(text).split("\n"):
        room = width // 2 if any(east_asian_width(letter) in "WF" for letter in line) else width
        own = textwrap.wrap(line, room)
        parts += [*own[: lines - 1], own[lines - 1][: room - 1] + "…"] if own[lines:] else own
    return "\n".join(parts)


def panels(count: int, size: float = 3.6, columns: int = 3, aspect: float = 1.0) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((size * aspect * columns, size * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def one_panel(ax: Axes | None, size: float = 4.2, aspect: float = 1.0) -> Axes:
    return ax or panels(1, size, aspect=aspect)[1][0]


def render(drawn: Drawn) -> Rendered:
    """Whatever shows a scan is a JPEG for print. A plot is an SVG, and a PNG at twice a screen's resolution."""
    figure = drawn.get_figure(root=True)
    assert figure is not None
    scans, width = any(ax.images for ax in figure.axes), round(figure.get_figwidth() * SCREEN)
    figure.savefig(raw := io.BytesIO(), format="tiff", dpi=PRINT if scans else 2 * SCREEN)
    picture = Image.open(raw).convert("RGB")
    plt.close(figure)
    if scans:
        files = {"jpg": encoded(picture, "jpeg", quality=92, dpi=(PRINT, PRINT))}
        return Rendered(files, encoded(picture.reduce(3), "jpeg", quality=80), "jpeg", width)
    figure.set_layout_engine("none")  # it is laid out by now
    figure.savefig(vector := io.BytesIO(), format="svg", metadata={"Date": None})
    files = {"png": encoded(picture, "png", dpi=(2 * SCREEN,) * 2, compress_level=3), "svg": vector.getvalue()}
    preview = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    return Rendered(files, encoded(preview, "png"), "png", width)


def encoded(picture: Image.Image, kind: str, **options: object) -> bytes:
    picture.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()
