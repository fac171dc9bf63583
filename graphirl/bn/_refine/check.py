"""Check an answer from the tables by asking a second set, made so that it errs differently.

The second set has twice the knots, domains that stop a little sooner, and twice the split points
or, where tables are large, half of them. So each of the tables' three sources of error shows as a
difference between the two answers: about as large as the error or, with half the points, larger.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from graphirl.bn._compile.compiler import compile_tables
from graphirl.bn._compile.settings import Settings
from graphirl.bn._infer.engine import Engine
from graphirl.bn._refine.findings import ContinuousFinding, judge_tails
from graphirl.bn._specification.nodes import Node
from graphirl.motbf import Basis, Spline
from graphirl.motbf.internal import Densities, Nodal, Table, grid_rows, refinement, subdivide, take

_CHECK_POINTS = 64
_SMALL_TABLE = 20_000  # coefficients
_GLOBAL_CELLS = 48
# Kept for as long as a posterior's basis lives, which makes a comparison two small products.
_MATRICES = WeakKeyDictionary[Basis, tuple[Any, ...]]()


def second_engine(nodes: Mapping[Hashable, Node], first: Engine, settings: Settings) -> Engine:
    splits = {
        parent: axis.basis.breaks
        for variable, table in first.tables.items()
        for parent, axis in table.given.items()
        if axis.basis and not nodes[variable].table
    }
    crowded = {
        parent
        for variable, table in first.tables.items()
        for parent in nodes[variable].source.continuous
        if len(nodes[variable].source.continuous) > 1 or table.coefficients.size > _SMALL_TABLE
    }
    heads: dict[Table, Spline] = {}
    changed = {}
    for variable, table in first.tables.items():
        node = nodes[variable]
        if table.head.basis and not node.table:
            if table not in heads:
                heads[table] = _finer_and_shorter(node, table)
            node = replace(node, basis=heads[table], domain=heads[table].domain)
        elif not node.source.continuous:
            node = replace(node, table=table)
        if variable in splits and node.domain:
            own = (
                _every_other(splits[variable])
                if variable in crowded
                else subdivide(splits[variable], 2)
            )
            node = replace(node, splits=own.clip(*node.domain))
        changed[variable] = node
    fits = compile_tables(changed, settings)
    return Engine(
        {v: fit.table for v, fit in fits.items()}, first.requested_order, first.memory_limit
    )


def _finer_and_shorter(node: Node, table: Table) -> Spline:
    head = table.head.basis
    assert head is not None
    knots = head.knots if isinstance(head, Spline) else np.linspace(*head.domain, _GLOBAL_CELLS + 1)
    breaks, rows = np.unique(knots), grid_rows(table.given)
    every = len(next(iter(rows.values()), ())) // 500 + 1
    supports = node.source.at(take(rows, slice(None, None, every))).supports()
    least, most = node.domain or (-np.inf, np.inf)
    low, high = max(np.nanmin(supports), least), min(np.nanmax(supports), most)
    first, last = int(breaks[0] > low), -1 - int(breaks[-1] < high)  # a true end is not moved
    knots = np.sort(np.append(knots, (breaks[:-1] + breaks[1:]) / 2))
    inner = knots[(knots > breaks[first]) & (knots < breaks[last])]
    return Spline([breaks[first], *_at_most(inner, 4), breaks[last]])


def _at_most(knots: np.ndarray, copies: int) -> np.ndarray:
    values, counts = np.unique(knots, return_counts=True)
    return np.repeat(values, counts.clip(max=copies))


def _every_other(splits: np.ndarray) -> np.ndarray:
    """Points that are bunched around a jump all stay."""
    widths = np.diff(splits)
    is_at_jump = np.minimum(widths[:-1], widths[1:]) < 1e-3 * np.median(widths)
    return splits[1:-1][is_at_jump | (np.arange(len(widths) - 1) % 2 == 1)]


def compare(first: Densities, second: Densities, rtol: float) -> ContinuousFinding:
    if _MATRICES.get(first.basis, [None])[0] is not second.basis:
        points = _check_points(first.basis)
        matrices = [_summaries(own.basis, points) for own in (first, second)]
        _MATRICES[first.basis] = second.basis, points, *matrices
    _, points, of_first, of_second = _MATRICES[first.basis]
    masses, others = of_first @ first.rows[0], of_second @ second.rows[0]
    differences = masses - others
    both = np.array([masses, differences])
    sums = np.array([both[:, :-1].cumsum(axis=1), both[:, :0:-1].cumsum(axis=1)[:, ::-1]])
    error, resolved = judge_tails(points, sums[:, 0], abs(sums[:, 1]), rtol)
    (mean, deviation), (other_mean, other_deviation) = _moments(first), _moments(second)
    gap = max(abs(mean - other_mean), abs(deviation - other_deviation))
    error = max(error, gap / deviation if deviation else np.inf)
    return ContinuousFinding(first.basis, first.rows[0], error=error, resolved=resolved)


def _check_points(basis: Basis) -> np.ndarray:
    low, high = basis.domain
    breaks = subdivide(basis.breaks, _CHECK_POINTS // len(basis.breaks) + 1)
    near = (high - low) * 10.0 ** -np.arange(2, 8)  # a density may stop abruptly at an end
    return refinement(
        low, high, breaks[:: len(breaks) // _CHECK_POINTS or 1], low + near, high - near
    )


def _summaries(basis: Basis, points: np.ndarray) -> np.ndarray:
    """The matrix from coefficients to the mass below the points, between them, and above them."""
    span = points[-1] - points[0]
    low, high = min(basis.domain[0], points[0]) - span, max(basis.domain[1], points[-1]) + span
    return basis.integrals(np.r_[low, points, high])


def _moments(densities: Densities) -> tuple[float, float]:
    basis = densities.basis
    assert isinstance(basis, Nodal)
    nodes, weights = basis.rule
    masses = weights * densities.rows[0]
    mean = masses @ nodes / masses.sum()
    return float(mean), float(masses @ (nodes - mean) ** 2) ** 0.5
