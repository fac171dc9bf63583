"""Sum and integrate a product of factors: the one routine behind potentials and both engines.

`Layout` turns each continuous variable into an ordinary axis (see `_carrier`), and `Circuit` plans
the contraction. A circuit runs on the factors it was planned for, or on any restriction of them.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from graphirl.motbf._basis import Basis
from graphirl.motbf._carrier import MOST_POINTS_PER_CELL, Carrier, Window, find_carrier, lead_of
from graphirl.motbf._factor import Factor
from graphirl.motbf._order import cliques, min_fill_order
from graphirl.motbf._steps import Scope, rescaled
from graphirl.motbf._tree import JoinTree

# Soft evidence: a window on a continuous variable, or a weight for each state of a discrete one.
Weights = Mapping[Hashable, Any]


class Layout:
    """The variables of some factors, numbered, with the length of each one's axis.

    `points_per_cell` limits the quadrature of the variables that it names.
    """

    def __init__(
        self, factors: Sequence[Factor], points_per_cell: Mapping[Hashable, int] | None = None
    ) -> None:
        self.factors = tuple(factors)
        uses: dict[Hashable, list[tuple[int, Any]]] = {}
        for position, factor in enumerate(factors):
            for variable, frame in zip(factor.variables, factor.frames, strict=True):
                uses.setdefault(variable, []).append((position, frame))
        self.variables = list(uses)
        self.numbers = {variable: number for number, variable in enumerate(uses)}
        self.scopes = [tuple(self.numbers[v] for v in factor.variables) for factor in factors]
        self.sizes: list[int] = []
        self.carriers: dict[Hashable, Carrier] = {}
        self.leads: dict[Hashable, int | None] = {}  # the factor that holds the lead basis
        for variable, found in uses.items():
            frames = [frame for _, frame in found]
            if not isinstance(frames[0], Basis):
                self.sizes.append(len(frames[0]))
                continue
            lead = lead_of(frames)
            most = (points_per_cell or {}).get(variable, MOST_POINTS_PER_CELL)
            carrier = find_carrier(None if lead is None else frames.pop(lead), frames, most)
            self.carriers[variable] = carrier
            self.leads[variable] = None if lead is None else found[lead][0]
            self.sizes.append(carrier.basis.size)


class Outcome(NamedTuple):
    """The sum, as a (row, kept axes…) array times exp(log_scale), and the wanted marginals.

    A marginal is (row, state) probabilities, or a basis with (row, coefficient) densities.
    """

    result: np.ndarray
    log_scale: Any
    marginals: dict[Hashable, Any]

    @property
    def log_total(self) -> np.ndarray:
        totals = self.result.reshape(len(self.result), -1).sum(axis=1)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(totals, 0.0)) + self.log_scale


class _Bridge(NamedTuple):
    """A leaf that takes a factor's own axis to a variable's; `basis` is None for the lead's."""

    variable: Hashable
    basis: Basis | None


class Circuit:
    """A plan to sum out every variable but the discrete ones in `keep`."""

    def __init__(
        self, layout: Layout, order: Sequence[int] | None = None, keep: Sequence[Hashable] = ()
    ) -> None:
        self.layout = layout
        self.order = min_fill_order(layout.scopes, layout.sizes) if order is None else list(order)
        self._sizes = list(layout.sizes)
        self._scopes: list[Scope] = [() for _ in layout.factors]
        self._bundles = [[position] for position in range(len(layout.factors))]
        self._bridges: dict[int, _Bridge] = {}
        self._units: dict[int, Hashable] = {}  # leaves of ones, for axes that only one leaf has
        self._homes: dict[Hashable, int] = {}  # the leaf at which a variable's marginal is read
        for position in range(len(layout.factors)):
            self._scopes[position] = self._add_bridges(position)
        kept = tuple(layout.numbers[variable] for variable in keep)
        self._add_units(kept)
        self.tree = JoinTree(self._scopes, self._bundles, self._sizes, self.order, kept)

    def memory(self, wanted: Sequence[Hashable] = ()) -> int:
        """The bytes that one row of evidence needs."""
        grids = (self.layout.carriers.get(variable) for variable in wanted)
        heights = sum(8 * (grid.lead.size + grid.basis.size) for grid in grids if grid)
        return 8 * (self.tree.entries([self._homes[variable] for variable in wanted]) + heights)

    def largest_clique(self) -> tuple[list[Hashable], int]:
        """The variables of the largest clique, and the number of entries in its table."""
        layout = self.layout
        sized = [(prod(layout.sizes[v] for v in c), c) for c in cliques(layout.scopes, self.order)]
        size, members = max(sized, default=(1, []))
        return [layout.variables[member] for member in members], size

    def run(
        self,
        factors: Sequence[Factor] | None = None,
        weights: Weights | None = None,
        wanted: Sequence[Hashable] = (),
        *,
        remember: bool = False,
    ) -> Outcome:
        """Contract. There are no marginals if any row's sum is zero.

        With `remember`, messages that the evidence does not reach are kept and reused.
        """
        weights = weights or {}
        changed, log_scale = self._changed_leaves(
            self.layout.factors if factors is None else factors, weights
        )
        leaves = [
            changed[leaf] if leaf in changed else self._planned_leaf(leaf)
            for leaf in range(len(self._scopes))
        ]
        homes = [self._homes[variable] for variable in wanted]
        result, log_steps, contexts = self.tree.run(leaves, homes, changed if remember else None)
        outcome = Outcome(result, log_scale + log_steps, {})
        if wanted and (result > 0).all():
            for variable, home in zip(wanted, homes, strict=True):
                outcome.marginals[variable] = self._marginal(
                    variable, leaves[home], contexts[home], weights.get(variable)
                )
        return outcome

    def _marginal(
        self, variable: Hashable, leaf: np.ndarray, context: np.ndarray, window: Window | None
    ) -> Any:
        if carrier := self.layout.carriers.get(variable):
            return carrier.densities(context, window)
        belief = leaf * context
        if belief.ndim > 2:
            axis = self._axis(variable)
            belief = belief.sum(axis=(*range(1, axis), *range(axis + 1, belief.ndim)))
        belief = np.maximum(belief, 0.0)
        return belief / belief.sum(axis=1, keepdims=True)

    def _axis(self, variable: Hashable) -> int:
        return self._scopes[self._homes[variable]].index(self.layout.numbers[variable]) + 1

    def _changed_leaves(
        self, factors: Sequence[Factor], weights: Weights
    ) -> tuple[dict[int, np.ndarray], Any]:
        """The leaves that differ from the plan's, and the log of the scale of all leaves."""
        observed: set[Hashable] = set()
        leaves, log_scale = {}, 0.0
        for leaf, (planned, factor) in enumerate(zip(self.layout.factors, factors, strict=True)):
            if factor is planned:
                log_scale = log_scale + factor.scaled[1]
                continue
            # Observed variables stay as axes of length one.
            lengths = dict(zip(factor.variables, factor.array.shape[1:], strict=True))
            observed.update(planned.variables - lengths.keys())
            array, log_peak = rescaled(factor.array)
            leaves[leaf] = array.reshape(-1, *[lengths.get(v, 1) for v in planned.variables])
            log_scale = log_scale + log_peak
        for leaf, (variable, basis) in self._bridges.items():
            if variable in observed:
                leaves[leaf] = np.ones((1, 1, 1))
            elif basis is None and variable in weights:
                leaves[leaf] = self.layout.carriers[variable].table(weights[variable])
        leaves |= {leaf: np.ones((1, 1)) for leaf, v in self._units.items() if v in observed}
        for variable, by_state in weights.items():
            if variable not in self.layout.carriers:
                home = self._homes[variable]
                array = leaves[home] if home in leaves else self._planned_leaf(home)
                trailing = array.ndim - 1 - self._axis(variable)
                leaves[home] = array * by_state.reshape(-1, *[1] * trailing)
        return leaves, log_scale

    def _planned_leaf(self, leaf: int) -> np.ndarray:
        if leaf in self._units:
            return np.ones((1, self._sizes[self._scopes[leaf][0]]))
        if leaf not in self._bridges:
            return self.layout.factors[leaf].scaled[0]
        variable, basis = self._bridges[leaf]
        carrier = self.layout.carriers[variable]
        return carrier.bridge(basis) if basis else carrier.table()

    def _add_bridges(self, position: int) -> Scope:
        """Return a factor's axes, with a bridge for each that is not its variable's own."""
        layout, axes = self.layout, []
        factor = layout.factors[position]
        for variable, frame in zip(factor.variables, factor.frames, strict=True):
            carrier, axis = layout.carriers.get(variable), layout.numbers[variable]
            if carrier and layout.leads[variable] == position:
                axis = self._add_bridge(self._bundles[position], variable, None)
            elif carrier and frame != carrier.basis:
                axis = self._add_bridge(self._bundles[position], variable, frame)
            axes.append(axis)
        return tuple(axes)

    def _add_bridge(self, bundle: list[int], variable: Hashable, basis: Basis | None) -> int:
        leaf, own_axis = len(self._scopes), len(self._sizes)
        self._sizes.append((basis or self.layout.carriers[variable].lead).size)
        self._scopes.append((own_axis, self.layout.numbers[variable]))
        self._bridges[leaf] = _Bridge(variable, basis)
        bundle.append(leaf)
        if basis is None:
            self._homes[variable] = leaf
        return own_axis

    def _add_units(self, kept: Scope) -> None:
        layout = self.layout
        for variable, lead in layout.leads.items():
            if lead is None:
                self._bundles.append([])
                self._add_bridge(self._bundles[-1], variable, None)
        holders = Counter([*kept, *(axis for scope in self._scopes for axis in scope)])
        for bundle in self._bundles:
            for scope in [self._scopes[leaf] for leaf in bundle]:
                for axis in (axis for axis in scope if holders[axis] == 1):
                    # A bridge's own axis belongs to the variable on its other side.
                    number = axis if axis < len(layout.variables) else scope[1]
                    self._units[len(self._scopes)] = layout.variables[number]
                    bundle.append(len(self._scopes))
                    self._scopes.append((axis,))
        by_size = sorted(enumerate(self._scopes), key=lambda s: prod(self._sizes[a] for a in s[1]))
        for leaf, scope in by_size:
            for axis in scope:
                if axis < len(layout.variables):
                    self._homes.setdefault(layout.variables[axis], leaf)
