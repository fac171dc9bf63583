"""Where a continuous parent needs split points, and how many.

Let d be how far the children's distributions move across a cell, in standard deviations, and p the
cell's probability. Interpolating by hats errs by about 0.015 p d² in total variation, and the sum
over cells is least when each holds the same amount of (p d²)^⅓. A child that jumps, as under a
threshold, gets split points on both sides of the jump. Where a child's density stops abruptly at a
place that moves, as in uniform(0, parent), hats are no better than cells: they err in step with d.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from graphirl.bn._nodes import Node, naming
from graphirl.bn._pilot import Pilot
from graphirl.motbf._basis import Domain
from graphirl.motbf._family import Rows, take
from graphirl.motbf._quadrature import refinement

_FEWEST_CELLS = 16
_HAT_ERROR, _CELL_ERROR = 0.015, 0.1
_DISCRETE_WEIGHT = 8.0  # narrowing cancels most of a continuous child's error, and none of this
_LARGEST_MOVE = 10.0  # beyond this a cell is wholly wrong, and cannot be worse
_CONFIGURATIONS, _CONTEXTS, _JUMPS = 16, 5, 16
_LEVELS = np.array([0.1, 0.5, 0.9])
_END_LEVELS = np.array([0, 0.01, 0.02, 1, 0.99, 0.98])
_FINEST = 1e-13  # of a value: a cell's width that floats can still divide


class Demand(NamedTuple):
    """`share` is the part of the split points that belongs below each point of `grid`."""

    grid: np.ndarray
    share: np.ndarray
    jumps: np.ndarray
    cells: int

    def splits(self, cells: int) -> np.ndarray:
        even = np.interp(np.linspace(0, 1, cells + 1), self.share, self.grid)
        return refinement(self.grid[0], self.grid[-1], even[1:-1], self.jumps)


def find_demand(
    parent: Node, children: Sequence[Node], domain: Domain, pilot: Pilot, tol: float
) -> Demand:
    grid, chances = _survey_grid(pilot.values[parent.variable], domain)
    squares, jumps = np.zeros(len(chances)), []
    is_second_order = parent.through == "hats"
    copies = Counter(child.recipe for child in children)
    for child in {child.recipe: child for child in children}.values():
        with naming(child.variable):
            probe = _Probe(child, parent.variable, pilot)
            moves, found = probe.survey(grid)
            is_second_order = is_second_order and not probe.has_moving_cliff(grid)
        weight = copies[child.recipe] * (1.0 if child.states is None else _DISCRETE_WEIGHT)
        squares += weight * np.minimum(moves, _LARGEST_MOVE) ** 2
        jumps += found
    scale = np.cbrt(chances * squares).sum() ** 1.5
    # A fourth root of p, not the third, since evidence is often what makes a tail likely.
    need = chances ** (1 / 4) * squares ** (3 / 8)
    cells = scale * ((_HAT_ERROR / tol) ** 0.5 if is_second_order else _CELL_ERROR / tol)
    # A little follows probability alone, for curves that a median does not show.
    share = np.cumsum(np.append(0, need + (0.1 * need.sum() + 1e-9) * chances))
    return Demand(grid, share / share[-1], np.unique(jumps), max(int(cells), _FEWEST_CELLS))


def _survey_grid(values: np.ndarray, domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """A fine grid that widens gradually into tails and gaps, and each cell's probability."""
    grid = refinement(*domain, np.quantile(values, np.linspace(0, 1, 129)))
    for _ in range(40):
        widths = np.diff(grid)
        beside = np.minimum(np.append(np.inf, widths[:-1]), np.append(widths[1:], np.inf))
        abrupt = np.flatnonzero((widths > 2.5 * beside) & (widths > _FINEST * np.abs(grid[1:])))
        if not len(abrupt):
            break
        grid = np.union1d(grid, grid[abrupt] + widths[abrupt] / 2)
    counts = np.histogram(values, grid)[0]
    chances = counts + 0.1 ** scipy.ndimage.distance_transform_cdt(counts == 0)
    return grid, chances / chances.sum()


class _Probe:
    """Watches one child as one parent moves, with the other parents held at a few pilot values."""

    def __init__(self, child: Node, parent: Hashable, pilot: Pilot) -> None:
        self._child, self._parent = child, parent
        rows = pilot.varied(child)
        groups = child.family.configurations(rows)
        groups = groups[:: -(-len(groups) // _CONFIGURATIONS)]
        each = _CONTEXTS if len(child.family.continuous) > 1 else 1
        self._shape = len(groups), each
        self._contexts = take(rows, np.concatenate([np.resize(group, each) for group in groups]))

    def survey(self, grid: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """The smooth move across each cell of a grid, and the split points that jumps need."""
        inner = grid.copy()
        inner[[0, -1]] += 1e-6 * (grid[[1, -2]] - grid[[0, -1]])
        moves = self._moves(inner)
        smooth, steady = np.sqrt((moves**2).mean(axis=(0, 1))), _steady(moves)
        rates = np.pad(steady / np.diff(grid), 1)
        excess = steady - 2 * np.maximum(rates[:-2], rates[2:]) * np.diff(grid)
        jumps: list[float] = []
        for cell in np.argsort(-excess)[:_JUMPS]:
            if excess[cell] > 1e-3 and (
                found := self._bracket(inner[cell], inner[cell + 1], excess[cell])
            ):
                jumps += found
                smooth[cell] = min(smooth[cell], steady[cell] - excess[cell])
        return smooth, jumps

    def has_moving_cliff(self, grid: np.ndarray) -> bool:
        """Whether the density drops straight to zero at an end that follows the parent."""
        if self._child.states is not None:
            return False
        points = np.quantile(grid, [0.2, 0.4, 0.6, 0.8])
        laws = self._child.family.at(self._rows(points))
        if not np.isfinite(laws.supports()).any():
            return False
        quantiles = laws.quantiles(_END_LEVELS).reshape(-1, len(points), 2, 3)
        end, near, further = np.moveaxis(quantiles, 3, 0)  # each (context, point, side)
        is_cliff = np.abs(near - end) <= 1.5 * np.abs(further - near)
        return bool((is_cliff.all(axis=1) & (end[:, 1:] != end[:, :-1]).all(axis=1)).any())

    def _bracket(self, low: float, high: float, size: float) -> list[float]:
        """Close in on a jump. The roundest number beside it is where evidence tends to fall."""
        for _ in range(5):
            points = np.linspace(low, high, 17)
            moves = _steady(self._moves(points))
            if moves.max() < size / 2:
                return []
            low, high = points[moves.argmax()], points[moves.argmax() + 1]
            if high - low < _FINEST / 10 * abs(high):
                break
        margin = high - low
        low, high = low - margin, high + margin
        rounded = (round((low + high) / 2, digits) for digits in range(-20, 40))
        return [low, next((x for x in rounded if low < x < high), low), high]

    def _rows(self, points: np.ndarray) -> Rows:
        """Every context at every point."""
        return {
            **{p: np.repeat(values, len(points)) for p, values in self._contexts.items()},
            self._parent: np.tile(points, self._shape[0] * self._shape[1]),
        }

    def _moves(self, points: np.ndarray) -> np.ndarray:
        """The distance between neighbouring points, as (configuration, context, cell)."""
        rows, family, states = self._rows(points), self._child.family, self._child.states
        if states is not None:
            roots = np.sqrt(np.nan_to_num(family.probabilities(rows, states)).clip(0, 1))
            steps = np.diff(roots.reshape(*self._shape, len(points), -1), axis=2)
            return 2 * np.linalg.norm(steps, axis=3)
        quantiles = family.at(rows).quantiles(_LEVELS).reshape(*self._shape, len(points), -1)
        spread = (quantiles[..., 2] - quantiles[..., 0]) / 2.563  # a Gaussian's deviation
        steps = np.sqrt((np.diff(quantiles, axis=2) ** 2).mean(axis=3))
        return 2 * steps / (spread[..., :-1] + spread[..., 1:] + 1e-9 * steps + 1e-300)


def _steady(moves: np.ndarray) -> np.ndarray:
    """What some configuration shows in most contexts: a jump that stays in one place."""
    return np.median(moves, axis=1).max(axis=0)
