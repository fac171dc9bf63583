"""One group's optimal values and policy, for costs of any size.

No walker pays an infinite cost. A state is *stranded* if every way on from it does: its own cost is
infinite, or each of its edges is closed or leads to a stranded state. Without a discount, so is a
state from which no trip can end. Its value is infinite, nobody enters it, and its policy is zero on
every edge. What is left of the graph is an LMDP with finite costs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from graphirl.lmdp._bellman import Bellman, distances_to
from graphirl.lmdp._precise import is_blurred, sharpened
from graphirl.states import StateSpace


@dataclass(frozen=True, eq=False)
class GroupProblem:
    """An LMDP: `log_passive` and `edge_costs` by edge, and `costs` by state."""

    bellman: Bellman
    log_passive: np.ndarray
    edge_costs: np.ndarray
    costs: np.ndarray

    def values(self) -> np.ndarray | None:
        """The optimal values, or None if they fall for ever or overflow."""
        if np.isinf(self.costs).any() or np.isinf(self.edge_costs).any():
            values, is_kept = np.full(len(self.costs), np.inf), ~self._stranded()
            if is_kept.any():
                if (finite := self._among(is_kept)[0].values()) is None:
                    return None
                values[is_kept] = finite
            return values
        bias = self.log_passive - self.edge_costs
        values, is_solved = self.bellman.solve(bias, self.costs)
        if is_solved and is_blurred(self.bellman, bias, values):
            sharp = self._sharpened(values)
            return None if sharp is None else sharp[0]
        return values if is_solved else None

    def log_policy(self, values: np.ndarray) -> np.ndarray:
        """By edge, the log-probability of the move under the optimal values."""
        if np.isinf(values).any() or np.isinf(self.edge_costs).any():
            log_policy, is_kept = np.full(len(self.log_passive), -np.inf), values < np.inf
            if is_kept.any():
                finite, edges = self._among(is_kept)
                log_policy[edges] = finite.log_policy(values[is_kept])
            return log_policy
        bias = self.log_passive - self.edge_costs
        if is_blurred(self.bellman, bias, values) and (sharp := self._sharpened(values)):
            return sharp[1]
        return self.bellman.log_policy(bias, values)

    def costs_for(self, values: np.ndarray) -> np.ndarray:
        """The state costs under which these values are optimal. Stranded states keep theirs."""
        costs = self.costs.copy()
        if (is_kept := values < np.inf).any():
            finite = self if is_kept.all() else self._among(is_kept)[0]
            bias = finite.log_passive - finite.edge_costs
            costs[is_kept] = finite.bellman.costs(bias, values[is_kept])
        return costs

    def _sharpened(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        return sharpened(self.bellman, self.log_passive, self.edge_costs, self.costs, values)

    def _open_among(self, is_kept: np.ndarray) -> np.ndarray:
        space = self.bellman.space
        is_open = (self.log_passive > -np.inf) & (self.edge_costs < np.inf)
        return is_open & is_kept[space.sources] & is_kept[space.targets]

    def _stranded(self) -> np.ndarray:
        space, is_finite = self.bellman.space, self.costs < np.inf
        is_open = self._open_among(is_finite)
        is_safe = is_finite & (space.degrees == 0)
        if self.bellman.gamma < 1:  # going round for ever has a finite cost too
            links = space.matrix(is_open)
            links.eliminate_zeros()
            _, part = sparse.csgraph.connected_components(links, connection="strong")
            is_safe[space.sources[is_open & (part[space.sources] == part[space.targets])]] = True
        lengths = np.where(is_open, 1.0, np.inf)
        return np.isinf(distances_to(space, np.flatnonzero(is_safe), lengths))

    def _among(self, is_kept: np.ndarray) -> tuple[Self, np.ndarray]:
        """The LMDP on some states and the open edges between them, and which edges those are."""
        space, edges = self.bellman.space, self._open_among(is_kept)
        number = np.cumsum(is_kept) - 1
        ends = number[space.sources[edges]], number[space.targets[edges]]
        part = StateSpace(
            space.states[is_kept], *ends, space.weights[edges], space.terminal[is_kept]
        )
        arrays = self.log_passive[edges], self.edge_costs[edges], self.costs[is_kept]
        return type(self)(Bellman(part, self.bellman.gamma), *arrays), edges
