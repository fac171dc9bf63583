"""Many densities at once, as polynomials between shared breaks. Any MoTBF is one, to rounding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from graphirl.motbf._bases.gauss import between_rules, find_pieces, gauss_nodes, to_legendre


@dataclass(frozen=True, eq=False)
class Piecewise:
    """`heights` are normalised densities at Gauss nodes, as (row, piece, node).

    Methods take flat arrays of points, and the row of each point or one row for them all.
    """

    breaks: np.ndarray
    heights: np.ndarray

    @cached_property
    def _series(self) -> np.ndarray:
        """Legendre coefficients as (degree, row, piece)."""
        return np.moveaxis(self.heights @ to_legendre(self.heights.shape[2]), 2, 0)

    @cached_property
    def _masses(self) -> np.ndarray:
        return np.maximum(self._series[0] * np.diff(self.breaks), 0.0)

    @cached_property
    def _below(self) -> np.ndarray:
        """The mass below each break, as (row, break)."""
        return np.pad(np.cumsum(self._masses, axis=1), ((0, 0), (1, 0)))

    @cached_property
    def _partial(self) -> np.ndarray:
        """The series of the mass from the start of each piece."""
        return legendre.legint(self._series, lbnd=-1) * np.diff(self.breaks) / 2

    def pdf(self, x: np.ndarray, rows: np.ndarray | int = 0) -> np.ndarray:
        pieces, shares = find_pieces(self.breaks, x)
        heights = legendre.legval(2 * shares - 1, self._series[:, rows, pieces], tensor=False)
        return np.maximum(heights, 0.0) * ((x >= self.breaks[0]) & (x <= self.breaks[-1]))

    def cdf(self, x: np.ndarray, rows: np.ndarray | int = 0) -> np.ndarray:
        pieces, within = self._within(x, rows)
        below = np.minimum(self._below[rows, pieces] + within, 1.0)
        return np.where(x >= self.breaks[-1], 1.0, np.where(x <= self.breaks[0], 0.0, below))

    def sf(self, x: np.ndarray, rows: np.ndarray | int = 0) -> np.ndarray:
        # Added up from the top, so that small upper tails keep their digits.
        pieces, within = self._within(x, rows)
        above = np.cumsum(self._masses[:, ::-1], axis=1)[:, ::-1][rows, pieces] - within
        above = np.clip(above, 0.0, 1.0)
        return np.where(x >= self.breaks[-1], 0.0, np.where(x <= self.breaks[0], 1.0, above))

    def _within(self, x: np.ndarray, rows: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        pieces, shares = find_pieces(self.breaks, x)
        within = legendre.legval(2 * shares - 1, self._partial[:, rows, pieces], tensor=False)
        return pieces, np.clip(within, 0.0, self._masses[rows, pieces])

    def ppf(self, levels: np.ndarray, rows: np.ndarray | int = 0) -> np.ndarray:
        goals = np.maximum(levels * self._below[rows, -1], 1e-300)
        pieces, past = np.zeros(len(goals), dtype=int), np.full(len(goals), len(self.breaks) - 1)
        for _ in range(len(self.breaks).bit_length()):
            middle = (pieces + past) // 2
            is_short = self._below[rows, middle] < goals
            pieces, past = np.where(is_short, middle, pieces), np.where(is_short, past, middle)
        masses = self._masses[rows, pieces]
        shares = np.minimum((goals - self._below[rows, pieces]) / masses, 1.0)
        t = _invert(self._partial[:, rows, pieces] / masses, shares)
        return self.breaks[pieces] + np.diff(self.breaks)[pieces] * (t + 1) / 2

    def moment(self, order: int, about: np.ndarray | float = 0.0) -> np.ndarray:
        """E[(x − about)^order] for each row."""
        n_series = self.heights.shape[2]
        n_nodes = (n_series + order) // 2 + 1
        nodes, weights = gauss_nodes(self.breaks, n_nodes)
        heights = self.heights @ between_rules(n_series, n_nodes)
        powers = (nodes - np.reshape(about, (-1, 1, 1))) ** order
        return (heights * weights * powers).sum(axis=(1, 2))

    def mean(self) -> np.ndarray:
        return self.breaks[0] + self.moment(1, self.breaks[0])


def _invert(series: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Solve series(t) = goal on [−1, 1], for series that rise from 0 to 1, by guarded Newton."""
    slopes, roots, active = legendre.legder(series), 2 * goals - 1, np.arange(len(goals))
    low, high = np.full(len(goals), -1.0), np.ones(len(goals))
    for _ in range(60):
        t = roots[active]
        excess = legendre.legval(t, series[:, active], tensor=False) - goals[active]
        busy = np.abs(excess) > 1e-14
        if not busy.any():
            break
        t, excess, active = t[busy], excess[busy], active[busy]
        low, high = np.where(excess < 0, t, low[busy]), np.where(excess < 0, high[busy], t)
        t = t - excess / np.maximum(legendre.legval(t, slopes[:, active], tensor=False), 1e-300)
        roots[active] = np.where((t > low) & (t < high), t, (low + high) / 2)
    return roots
