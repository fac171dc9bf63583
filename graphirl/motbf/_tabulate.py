"""Turn a distribution that depends on parents into a conditional MoTBF.

The distribution is fitted at the centre of each cell, or at each hat's split point. Mixing two
neighbouring fits by hats adds t(1 − t) Δ² to the variance, where Δ is the distance between them and
t the position in the cell, so each fit is narrowed by the average of what will be added.
"""

from collections.abc import Hashable, Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from graphirl.errors import ModelError
from graphirl.motbf._basis import Basis, Domain
from graphirl.motbf._conditional import Conditional
from graphirl.motbf._factor import frame_size
from graphirl.motbf._family import Family, Rows, n_rows, take
from graphirl.motbf._heads import BasisChoice, Goal, choose_basis, find_domain
from graphirl.motbf._local import Hats, ParentBasis
from graphirl.motbf._quadrature import find_pieces
from graphirl.motbf._tilt import binned_moments

Frames = Mapping[Hashable, Any]

_SAMPLE_ROWS = 200
_BLOCK_ENTRIES = 200_000
HEAD_SIZES = (33, 600)


class Tabulated(NamedTuple):
    """The table, and its total-variation distance from the distribution it stands for."""

    conditional: Conditional
    error: float


class Request(NamedTuple):
    """`typical` are likely rows of the parents, and `varied` also reach their rarer values."""

    family: Family
    given: Frames
    typical: Rows
    varied: Rows


def grid_rows(given: Frames) -> Rows:
    """Every combination of the parents' states, cell centres and hat points, in table order."""
    axes = []
    for frame in given.values():
        points = frame._points.copy() if isinstance(frame, ParentBasis) else np.arange(len(frame))
        if isinstance(frame, Hats):  # a scale or a rate is often invalid at the very end
            points[[0, -1]] += 1e-6 * (points[[1, -2]] - points[[0, -1]])
        axes.append(points)
    return dict(zip(given, (a.ravel() for a in np.meshgrid(*axes, indexing="ij")), strict=True))


def tabulate_discrete(request: Request, states: pd.Index) -> Tabulated:
    family, given = request.family, request.given
    table = family.probabilities(grid_rows(given), states)
    conditional = Conditional(states, table.reshape(*map(frame_size, given.values()), -1), given)
    if not family.continuous:
        return Tabulated(conditional, 0.0)
    gaps = family.probabilities(request.typical, states) - conditional._rows(request.typical)
    return Tabulated(conditional, float(np.abs(gaps).sum(axis=1).mean() / 2))


def tabulate_continuous(
    request: Request, domain: Domain | None, basis: BasisChoice, tol: float, max_entries: float
) -> Tabulated:
    family, given = request.family, request.given
    grid, shape = grid_rows(given), tuple(map(frame_size, given.values()))
    sample = _spread_out(request.varied) if family.continuous else grid
    laws = family.at(sample)
    domain = find_domain(laws, domain, basis, tol)
    added, least = _added_variance(request, grid, shape)
    blur = 2 * np.sqrt(least[_nearest(given, sample)])
    max_size = int(np.clip(max_entries / prod(shape), *HEAD_SIZES))
    head = choose_basis(laws, domain, basis, Goal(tol / 2, max_size, blur))

    edges = head._fine_edges(4 if prod(shape) * head.size < _BLOCK_ENTRIES / 4 else 2)
    table, step = np.empty((prod(shape), head.size)), max(_BLOCK_ENTRIES // len(edges), 1)
    for block in (slice(start, start + step) for start in range(0, len(table), step)):
        masses, _ = family.at(take(grid, block)).masses(edges)
        spare = binned_moments(edges, masses)[1] - least[block]
        table[block] = head._fit(edges, masses, np.clip(spare, 0.0, added[block]))
    conditional = Conditional(head, table.reshape(*shape, -1), given)
    rows = _spread_out(request.typical) if family.continuous else grid
    return Tabulated(conditional, _error(conditional, head, family, rows))


def _spread_out(rows: Rows) -> Rows:
    return take(rows, slice(None, None, max(n_rows(rows) // _SAMPLE_ROWS, 1)))


def _nearest(given: Frames, rows: Rows) -> Any:
    """The table row nearest to each row of parent values."""
    places = []
    for parent, frame in given.items():
        if isinstance(frame, ParentBasis):
            first, heights = frame._local(rows[parent])
            places.append(first + heights.argmax(axis=1))
        else:
            places.append(rows[parent])
    return np.ravel_multi_index(places, tuple(map(frame_size, given.values()))) if given else [0]


def _added_variance(
    request: Request, grid: Rows, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """By table row, the variance that hats add, and the least that a fit may be narrowed to."""
    by_parent = [np.zeros(shape)]
    hats = [(n, p, f) for n, (p, f) in enumerate(request.given.items()) if isinstance(f, Hats)]
    if hats:
        medians = request.family.at(grid).quantiles(np.array([0.5])).reshape(shape)
    for axis, parent, frame in hats:
        squares = np.diff(np.moveaxis(medians, axis, -1)) ** 2
        from_above, from_below = _mixing_shares(frame, request.varied[parent])
        added = np.zeros((*squares.shape[:-1], frame.size))
        added[..., :-1] = squares * from_above
        added[..., 1:] += squares * from_below
        by_parent.append(np.moveaxis(added, -1, axis))
    # Fits much narrower than the distance between them make the mixture lumpy, though less so
    # where a second parent fills the gaps that the first leaves.
    least = np.max(by_parent, axis=0) * (1.5 if len(hats) == 1 else 0.3)
    return np.sum(by_parent, axis=0).ravel(), least.ravel()


def _mixing_shares(hats: Hats, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By cell, the mean of t(1 − t) under its lower hat and under its upper one.

    Each is 1/12 where the parent is spread evenly. Sampled values correct that where it is not.
    """
    cells, t = find_pieces(hats.breaks, values)
    widths = np.diff(hats.breaks)
    even = 8 * np.minimum(widths / np.median(widths), 1.0)  # imagined samples in each cell

    def total(weights: np.ndarray, if_even: float) -> np.ndarray:
        return np.bincount(cells, weights, len(widths)) + even * if_even

    under_hat = np.append(total(1 - t, 1 / 2), 0) + np.append(0, total(t, 1 / 2))
    mixing = t * (1 - t)
    lower, upper = total((1 - t) * mixing, 1 / 12), total(t * mixing, 1 / 12)
    return lower / under_hat[:-1], upper / under_hat[1:]


def _error(conditional: Conditional, head: Basis, family: Family, rows: Rows) -> float:
    edges = head._fine_edges(6)
    masses, inside = family.at(rows).masses(edges)
    if (inside.mean() if family.continuous else inside.min()) < 1e-6:
        raise ModelError(
            f"its distribution{family.describe(rows, int(inside.argmin()))} lies outside its "
            f"domain {head.domain}"
        )
    fitted = conditional._rows(rows) @ head.integrals(edges).T
    by_row = np.abs(fitted - masses).sum(axis=1) / 2
    return float(by_row.mean() if family.continuous else by_row.max())
