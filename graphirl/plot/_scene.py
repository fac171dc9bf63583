"""Where a model's states and edges go on the page."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from graphirl.plot._layout import layout
from graphirl.states import StateSpace

_MOST_CELLS_PER_STATE = 4  # a lattice emptier than this is better drawn as a graph


@dataclass(frozen=True)
class Grid:
    """States as the cells of a lattice."""

    cells: np.ndarray  # (states, 2): column and row, counted from the bottom left
    corner: np.ndarray  # centre of the bottom left cell
    step: np.ndarray  # width and height of a cell

    @property
    def size(self) -> np.ndarray:
        """Numbers of columns and rows."""
        return self.cells.max(axis=0) + 1

    def raster(self, numbers: np.ndarray, blank: float = np.nan) -> np.ndarray:
        """Spread one number per state over a (rows, columns) array."""
        image = np.full(self.size[::-1], blank)
        image[self.cells[:, 1], self.cells[:, 0]] = numbers
        return image

    def walls(self, edges: np.ndarray) -> np.ndarray:
        """Segments (walls, 2 ends, 2) around the states and between neighbours with no edge."""
        state_at = np.pad(self.raster(np.arange(len(self.cells)), -1), 1, constant_values=-1)
        joined = np.sort(edges, axis=1) @ [len(self.cells), 1]
        segments = []
        for across in np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]):
            column, row = (self.cells + across + 1).T
            pairs = np.column_stack([np.arange(len(self.cells)), state_at[row, column]])
            closed = ~np.isin(np.sort(pairs, axis=1) @ [len(self.cells), 1], joined)
            middle = self.cells[closed] + across / 2
            segments.append(np.stack([middle - across[::-1] / 2, middle + across[::-1] / 2], 1))
        return self.corner + self.step * np.concatenate(segments)


@dataclass(frozen=True)
class Scene:
    """The geometry that all panels of a figure share."""

    points: np.ndarray  # (states, 2)
    edges: np.ndarray  # (edges, 2): indices of source and target
    grid: Grid | None = None
    aspect: float = 1.0  # length on the page of a unit of y, in units of x
    focus: np.ndarray | None = None  # (states,): those to draw, if the rest are only a backdrop

    @property
    def shown(self) -> np.ndarray:
        """By state, whether it is drawn."""
        return np.ones(len(self.points), dtype=bool) if self.focus is None else self.focus

    @property
    def limits(self) -> np.ndarray:
        """The bottom left and top right corners of the view."""
        points = self.points[self.shown]
        low, high = points.min(axis=0), points.max(axis=0)
        if self.grid is not None:
            margin = self.grid.step * (0.5 + 0.01 * self.grid.size.max())
        else:
            longest = ((high - low) * [1, self.aspect]).max() or 1.0
            margin = longest * (0.02 + 0.3 / np.sqrt(len(points) + 3)) / np.array([1, self.aspect])
        return np.array([low - margin, high + margin])

    @property
    def shape(self) -> float:
        """Height over width on the page."""
        width, height = np.ptp(self.limits, axis=0)
        return self.aspect * height / width


def arrange(space: StateSpace, positions: pd.DataFrame | None) -> Scene:
    """Place states by their coordinates, else by (row, column) labels, else by a layout."""
    states, ends = space.states, np.column_stack([space.sources, space.targets])
    if positions is not None:
        points = positions[["x", "y"]].to_numpy(dtype=float)
        return Scene(points, ends, _find_grid(points, ends), _aspect(points))
    if all(map(_is_cell, states)):
        points = np.array([(column, -row) for row, column in states], dtype=float)
        if grid := _find_grid(points, ends):
            return Scene(points, ends, grid)
    return Scene(layout(len(states), ends), ends)


def _is_cell(label: object) -> bool:
    return type(label) is tuple and len(label) == 2 and all(isinstance(n, Integral) for n in label)


def _find_grid(points: np.ndarray, edges: np.ndarray) -> Grid | None:
    """The lattice that the states fill, one to a cell, if every edge joins touching cells."""
    gaps = [np.diff(np.unique(axis)) for axis in points.T]
    smallest = min((gap.min() for gap in gaps if gap.size), default=1.0)
    step = np.array([gap.min() if gap.size else smallest for gap in gaps])
    corner = points.min(axis=0)
    exact = (points - corner) / step
    if (exact.max(axis=0) + 1).prod() > _MOST_CELLS_PER_STATE * len(points):
        return None
    cells = exact.round().astype(np.intp)
    on_lattice = np.abs(exact - cells).max() < 1e-3
    one_to_a_cell = len(np.unique(cells, axis=0)) == len(cells)
    touching = (np.abs(cells[edges[:, 0]] - cells[edges[:, 1]]) <= 1).all()
    return Grid(cells, corner, step) if on_lattice and one_to_a_cell and touching else None


def _aspect(points: np.ndarray) -> float:
    """1 / cos(latitude) for coordinates that look like degrees, and otherwise 1.

    Plane coordinates small enough to pass for degrees are whole numbers, or start near y = 0.
    """
    y = points[:, 1]
    in_range = (np.abs(points) <= [180, 85]).all()
    if in_range and np.abs(y).min() > np.ptp(y) / 2 and (points % 1).any():
        return 1 / np.cos(np.radians((y.min() + y.max()) / 2))
    return 1.0
