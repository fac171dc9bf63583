"""What all figures share: colours, panels and plain text."""

import math
from typing import Any

import matplotlib.pyplot as plt
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#30343b"
MUTED = "#6b7280"
FAINT = "#d3d7dd"
ACCENT = "#1f5fa8"

_LONGEST_LABEL = 32
_WIDE_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


def literal() -> dict[str, Any]:
    """Text options that keep a user's label from being read as mathematics or TeX."""
    installed = font_manager.get_font_names()
    # matplotlib's own font has no Chinese, Japanese or Korean.
    fonts = [*plt.rcParams["font.family"], *(font for font in _WIDE_FONTS if font in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": fonts}


def shorten(label: object) -> str:
    """One line for a label. A long one loses its middle, since labels often differ at the end."""
    text = " ".join(str(label).split())
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def figure_of(ax: Axes) -> Figure:
    """The whole figure, even where the axes lie in a subfigure."""
    return ax.figure.figure


def panels(count: int, shape: float) -> list[Axes]:
    """A new figure of equal panels with height / width near `shape`, and room for a colour bar."""
    rows = math.isqrt(count)
    columns = math.ceil(count / rows)
    shape = min(max(shape, 0.4), 1.6)
    width = min(max(5.6 / math.sqrt(columns), 3.2) / math.sqrt(shape), 14 / columns)
    size = (max(columns * width + 1.1, 6.8), rows * (width * shape + 0.3) + 0.7)
    figure = plt.figure(figsize=size, layout="compressed")
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
