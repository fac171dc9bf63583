"""What all figures share: colours, panels and plain text."""

import math
from typing import Any

import matplotlib.pyplot as plt
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphirl.drawing import ACCENT, FAINT, INK, MUTED, shorten

__all__ = ["ACCENT", "FAINT", "INK", "MUTED", "figure_of", "literal", "panels", "shorten"]

_WIDE_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


def literal() -> dict[str, Any]:
    """Text options that keep a user's label from being read as mathematics or TeX."""
    installed = font_manager.get_font_names()
    # matplotlib's own font has no Chinese, Japanese or Korean.
    fonts = [*plt.rcParams["font.family"], *(font for font in _WIDE_FONTS if font in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": fonts}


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
