"""Marks for street maps: bands that follow their streets, and a scale bar."""

from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from graphirl.plot._figure import INK
from graphirl.plot._scene import Scene

_GAP = 0.1  # points between a band and its street's centre line


class Bands(LineCollection):
    """Lines with round ends, each moved right by half its width, so both directions show.

    The widths are in points, so the lines are moved anew for each size and zoom of the page.
    """

    def __init__(self, lines: np.ndarray, widths: np.ndarray, aspect: float, **style: Any) -> None:
        self._centres, owners = shapely.get_coordinates(lines, return_index=True)
        self._cuts = np.flatnonzero(np.diff(owners)) + 1
        self._sideways = rightwards(self._centres, owners, aspect)
        self._sideways *= (widths[owners] / 2 + _GAP)[:, None]
        super().__init__(
            self._moved(0.0), linewidths=widths, capstyle="round", joinstyle="round", **style
        )

    def draw(self, renderer: RendererBase) -> None:
        if isinstance(ax := self.axes, Axes):
            self.set_segments(self._moved(ax.viewLim.width / ax.bbox.width * ax.figure.dpi / 72))
        super().draw(renderer)

    def _moved(self, x_per_point: float) -> list[np.ndarray]:
        moved = self._centres + x_per_point * self._sideways
        return np.split(moved, self._cuts) if len(moved) else []


def rightwards(points: np.ndarray, owners: np.ndarray, aspect: float) -> np.ndarray:
    """For each (point, 2) of some lines, a step to the right that is one unit of x long."""
    steps = np.diff(points, axis=0) @ [1, 1j * aspect] * (np.diff(owners) == 0)
    steps = steps / np.where(steps == 0, 1, np.abs(steps))
    headings = np.zeros(len(points), dtype=complex)
    headings[1:] += steps
    headings[:-1] += steps
    right = -1j * headings / np.where(headings == 0, 1, np.abs(headings))
    return np.column_stack([right.real, right.imag / aspect])


def segments(lines: np.ndarray) -> list[np.ndarray]:
    """Each shapely line as a (point, 2) array."""
    points, owners = shapely.get_coordinates(lines, return_index=True)
    return np.split(points, np.flatnonzero(np.diff(owners)) + 1) if len(points) else []


def draw_scale_bar(ax: Axes, scene: Scene) -> None:
    """A bar of a round length, up to a quarter of the view, if the coordinates have a unit."""
    if (metres_per_x := scene.metres_per_x()) is None:
        return
    most = np.ptp(scene.limits[:, 0]) * metres_per_x / 4
    decade = 10 ** np.floor(np.log10(most))
    metres = max(decade * digit for digit in (1, 2, 5) if decade * digit <= most * (1 + 1e-9))
    x, y = ((scene.points[scene.shown] - scene.limits[0]) / np.ptp(scene.limits, axis=0)).T
    left, right = (y < 0.15) & (x < 0.3), (y < 0.15) & (x > 0.7)  # the states that it would cover
    bar = AnchoredSizeBar(
        ax.transData,
        metres / metres_per_x,
        f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m",
        "lower left" if left.sum() <= right.sum() else "lower right",
        pad=0.3,
        borderpad=0.6,
        sep=3,
        size_vertical=np.ptp(scene.limits[:, 0]) / scene.aspect / 700,
        color=INK,
        label_top=True,
        fontproperties=FontProperties(size="small"),
        zorder=8,
    )
    bar.patch.set(edgecolor="none", alpha=0.8)
    ax.add_artist(bar)
