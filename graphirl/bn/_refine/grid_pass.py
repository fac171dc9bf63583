"""One pass over a grid: give each hidden variable its cells, make the factors, and contract."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy.special import logsumexp

from graphirl.bn._infer.evidence import window_of
from graphirl.bn._refine.cells import Cells
from graphirl.bn._refine.factors import Densities, Rows, log_chances, log_mean_likelihood
from graphirl.bn._refine.question import Question
from graphirl.bn._refine.spreads import Spread, chances_of_relation, spread_of
from graphirl.bn._specification.forward import Values, alike
from graphirl.bn._specification.nodes import Node, naming
from graphirl.bn._specification.rules import Step, is_within
from graphirl.contraction import JoinTree, Scope, Sparse, min_fill_order

# Gives a variable its ranges, within bounds; the flag says that its parents' cells set those.
Placer = Callable[[Hashable, tuple[float, float], bool], Cells]

DENSE_ENOUGH = 100_000  # entries, up to which a deterministic variable's factor is an array
_MOST_ATOMS = 2000
_TEMPERINGS = 8.0 ** -np.arange(12)
_NEAR_UNDERFLOW = 1e-220


def plan(scopes: Sequence[Scope], sizes: Sequence[int], sparse: Mapping[int, int]) -> JoinTree:
    groups = [[leaf] for leaf in range(len(scopes))]
    return JoinTree(scopes, groups, sizes, min_fill_order(scopes, sizes), (), sparse)


class GridPass:
    """`masses` are each hidden variable's posterior by cell; there are none if the sum is zero.

    If factors pull so far apart that their product underflows, they are all raised to a power
    below one. Such a *tempered* pass only shows where to look next.
    """

    @np.errstate(all="ignore")
    def __init__(self, question: Question, placer: Placer) -> None:
        self._question, self._placer = question, placer
        self._variables = [v for v in question.hidden if v not in question.ends]
        self._numbers = {variable: number for number, variable in enumerate(self._variables)}
        self.cells: dict[Hashable, Cells] = {}
        self.masses: dict[Hashable, np.ndarray] = {}
        self.log_evidence, self.is_tempered = -np.inf, False
        self._logs: dict[Scope, Any] = {(): np.zeros(())}  # factors over the same variables, summed
        self._sparse: list[tuple[Scope, Sparse]] = []
        for group in alike(question.nodes, question.evidence.points):
            with naming(group[0]):
                self._add_node(question.nodes[group[0]], group)
            if group[0] in self.cells and not self.cells[group[0]].size:
                return
        self._contract()

    def draw(self, n: int, rng: np.random.Generator) -> Values:
        """Posterior draws of the hidden variables, uniform within their cells."""
        chosen, values = self._tree.draw(self._leaves, n, rng), {}
        for variable, number in self._numbers.items():
            cells, places = self.cells[variable], chosen[number]
            values[variable] = cells.lows[places]
            if cells.n_ranges:
                values[variable] += cells.widths[places] * rng.random(n)
        return values

    def _add_node(self, node: Node, group: Sequence[Hashable]) -> None:
        variable, evidence = node.variable, self._question.evidence
        rows = Rows(node, self.cells, evidence.points)
        point, soft = evidence.points.get(variable), evidence.weights.get(variable)
        if node.states is not None:
            cells, table = Cells(atoms=np.arange(len(node.states))), _discrete(node, rows, point)
        elif node.rule:
            spread = spread_of(node.rule, rows.centres, rows.widths, rows.n)
            if point is None:
                cells, table = self._deterministic(variable, spread)
            else:
                table = np.log(spread.likelihood(point))
        elif point is None:
            densities = Densities(node, rows)
            cells = self._ranges(variable, densities.bounds(), False)
            table = densities.log_masses(cells.edges) if cells.size else np.empty((rows.n, 0))
        else:
            table = Densities(node, rows).log_readings([evidence.points[v] for v in group])

        scope = tuple(self._numbers[parent] for parent in rows.cells)
        if point is not None:
            self._add_logs(scope, table.reshape(rows.shape))
            return
        own = np.log(soft) if isinstance(soft, np.ndarray) else np.zeros(cells.size)
        if variable in self._question.ends:
            self._add_logs(scope, _summed(table, own, rows.n).reshape(rows.shape))
            return
        self.cells[variable] = cells
        if not cells.size:
            return
        scope, shape = (*scope, self._numbers[variable]), (*rows.shape, cells.size)
        self._add_logs(scope[-1:], log_mean_likelihood(soft, cells) if callable(soft) else own)
        if isinstance(table, tuple):
            leaf = Sparse(shape, [*rows.places[:, table[0]], table[1]], table[2])
            if prod(shape) > DENSE_ENOUGH:
                self._sparse.append((scope, leaf))
                return
            table = np.log(leaf.dense())
        self._add_logs(scope, table.reshape(shape))

    def _ranges(self, variable: Hashable, bounds: tuple[float, float], is_reach: bool) -> Cells:
        window = window_of(self._question.evidence.weights.get(variable))
        low, high = max(bounds[0], window.low), min(bounds[1], window.high)
        if not low < high:
            return Cells()
        if variable in self._question.ends:
            return Cells(np.array([low, high]))
        return self._placer(variable, (low, high), is_reach)

    def _deterministic(self, variable: Hashable, spread: Spread) -> tuple[Cells, tuple[Any, ...]]:
        """Cells, and the row, the cell and the probability of each entry."""
        window = window_of(self._question.evidence.weights.get(variable))
        is_kept = is_within(spread.atom, window)
        if isinstance(variable, Step):
            is_kept |= np.isnan(spread.atom)
        on_atoms = np.flatnonzero(is_kept & (spread.atom_mass > 0))
        atoms, places = np.unique(spread.atom[on_atoms], return_inverse=True)
        is_spread, is_lumped = spread.atom_mass < 1, len(atoms) > _MOST_ATOMS
        reach = np.concatenate(
            [spread.low[is_spread], spread.high[is_spread], atoms[: len(atoms) * is_lumped]]
        )
        bounds = np.fmin.reduce(reach, initial=np.inf), np.fmax.reduce(reach, initial=-np.inf)
        cells = self._ranges(variable, bounds, True)
        entries = [spread.entries(cells.edges)] if cells.size else []
        if is_lumped:  # so many values are as good as a density
            places = np.searchsorted(cells.edges[1:-1], atoms)[places]
            is_inside = (spread.atom[on_atoms] >= cells.edges[0]) & (
                spread.atom[on_atoms] <= cells.edges[-1]
            )
            on_atoms, places = on_atoms[is_inside], places[is_inside]
        else:
            cells, places = replace(cells, atoms=atoms), cells.n_ranges + places
        entries.append((on_atoms, places, spread.atom_mass[on_atoms]))
        return cells, tuple(np.concatenate(column) for column in zip(*entries, strict=True))

    def _add_logs(self, scope: Scope, logs: np.ndarray) -> None:
        key = tuple(sorted(scope))
        logs = np.fmax(logs, -np.inf).transpose(np.argsort(scope))  # an undefined row has no chance
        self._logs[key] = self._logs[key] + logs if key in self._logs else logs

    def _contract(self) -> None:
        peaks = [logs.max() for logs in self._logs.values()]
        if sum(peaks) == -np.inf:
            return
        sizes = [self.cells[variable].size for variable in self._variables]
        singles = [(number,) for number in range(len(sizes))]
        # A second leaf for each variable, of ones, is where its marginal is read.
        scopes = [*singles, *self._logs, *(scope for scope, _ in self._sparse)]
        counts = {
            len(scopes) - 1 - n: len(leaf.values) + 1
            for n, (_, leaf) in enumerate(self._sparse[::-1])
        }
        self._tree = plan(scopes, sizes, counts)
        for power in _TEMPERINGS:
            dense = [
                np.exp(power * (logs - peak))[None]
                for logs, peak in zip(self._logs.values(), peaks, strict=True)
            ]
            ones = [np.ones((1, size)) for size in sizes]
            self._leaves = [*ones, *dense, *(leaf for _, leaf in self._sparse)]
            result, log_scale, incoming = self._tree.run(self._leaves, range(len(sizes)))
            masses = [incoming[number][0] for number in range(len(sizes))]
            if result.item() > 0 and all(own.sum() > 0 for own in masses):
                self.log_evidence = float(np.log(result.item()) + np.sum(log_scale) + sum(peaks))
                self.masses = {
                    v: own / own.sum() for v, own in zip(self._variables, masses, strict=True)
                }
                self.is_tempered = power < 1
                if not self._is_near_underflow(dense):
                    return
        self.is_tempered = bool(self.masses)

    def _is_near_underflow(self, dense: Sequence[np.ndarray]) -> bool:
        """Whether the posterior lies where some factor is almost too small for a float."""
        for scope, array in zip(self._logs, dense, strict=True):
            mean = array[0]
            for number in reversed(scope):
                mean = mean @ self.masses[self._variables[number]]
            if mean < _NEAR_UNDERFLOW:
                return True
        return False


def _discrete(node: Node, rows: Rows, point: int | None) -> Any:
    """Log-probabilities as (row, state), or of the observed state; or entries, as for a rule."""
    assert node.states is not None
    if not node.rule:
        return log_chances(node, rows, point)
    if node.rule.kind == "compare":
        margin = spread_of(node.rule.parts[0], rows.centres, rows.widths, rows.n)
        logs = np.log(chances_of_relation(margin, node.rule.relation)[:, : len(node.states)])
        return logs if point is None else logs[:, point]
    numbers = node.rule(rows.centres, rows.n)
    if point is not None:
        return np.log(numbers == point)
    defined = np.flatnonzero(numbers < len(node.states))
    return defined, numbers[defined].astype(np.intp), np.ones(len(defined))


def _summed(table: Any, own: np.ndarray, n_rows: int) -> np.ndarray:
    """Sum a factor over its variable, whose cells have these log-weights."""
    if isinstance(table, tuple):
        rows, cells, masses = table
        return np.log(np.bincount(rows, masses * np.exp(own)[cells], n_rows))
    return logsumexp(table + own, axis=1) if len(own) else np.full(n_rows, -np.inf)
