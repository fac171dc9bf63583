"""The optimal equation of one LMDP, in the log domain.

With passive probabilities p̄, state costs r and edge costs u, write b_jk = log p̄_jk − u_jk for
the *bias* of an edge. Equations (6) and (7) of Kohjima, Matsubayashi and Sawada (2017) are

    p*_jk ∝ exp(b_jk − γ v_k),        v_j = r_j − log Σ_k exp(b_jk − γ v_k),

and v_j = r_j at a state with no way out. The second is solved by Newton's method, which here is
policy iteration: each step solves (I − γ P) δ = residual for the current policy P. It stops when
the largest residual is at the level of rounding. The error of a value is about the residual times
the number of moves in a trip, so without a discount that number is checked too.

Arrays of values and costs run over states, and biases over edges.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from graphirl.errors import ModelError, offenders
from graphirl.lmdp._choices import RaggedRows
from graphirl.states import StateSpace

_RESIDUAL = 1e-13  # relative to the largest value
_NEWTON_STEPS = 500
_LONGEST_TRIP = 1e10  # moves; rounding then leaves about six digits
_SWEEPS_PER_STEP = 10  # of value iteration, which is far cheaper than a Newton step
_FACTORISE_BELOW = 1_000  # states
_KRYLOV_STEPS, _REUSE_STEPS = 100, 6
_NEGLIGIBLE = 1e-30  # a probability that would only add fill-in to a factorisation


@dataclass(frozen=True, eq=False)
class Bellman:
    """The optimal equation for given edge biases."""

    space: StateSpace
    gamma: float

    @cached_property
    def rows(self) -> RaggedRows:
        return RaggedRows.of_edges(self.space)

    def logits(self, bias: np.ndarray, values: np.ndarray) -> np.ndarray:
        return bias - self.gamma * values[self.space.targets]

    def log_policy(self, bias: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Equation (6), by edge."""
        return self.rows.log_softmax(self.logits(bias, values))

    def log_partition(self, bias: np.ndarray, values: np.ndarray) -> np.ndarray:
        """log Σ_k exp(b_jk − γ v_k) by state; zero where there is no way out."""
        totals = np.zeros(self.space.n_states)
        totals[self.space.degrees > 0] = self.rows.log_sum_exp(self.logits(bias, values))
        return totals

    def costs(self, bias: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Equation (7) solved for r: the costs under which these values are optimal."""
        return values + self.log_partition(bias, values)

    def costs_of_sparse(self, log_passive: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`costs` for values that are mostly zero, and with no edge costs."""
        space, costs = self.space, values.copy()
        states = np.unique(self._arrivals[np.flatnonzero(values)].indices)
        rows = RaggedRows(space.degrees[states])
        edges = rows.spread(space.offsets[states] - rows.starts) + np.arange(rows.sizes.sum())
        costs[states] += rows.log_sum_exp(
            log_passive[edges] - self.gamma * values[space.targets[edges]]
        )
        return costs

    @cached_property
    def _arrivals(self) -> sparse.csr_array:
        return self.space.matrix(np.ones(self.space.n_edges, dtype=bool)).T.tocsr()

    def solve(self, bias: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the optimal values, and whether the equation has been solved."""
        values = costs.copy() if self.gamma < 1 else self._cheapest_way_out(bias, costs)
        # Undiscounted values can fall for ever, and would then pass a relative test.
        floor = -_LONGEST_TRIP * max(1.0, np.abs(costs).max()) if self.gamma == 1 else -np.inf
        solver = LinearSolver()
        for _ in range(_NEWTON_STEPS):
            for _ in range(_SWEEPS_PER_STEP):
                values = costs - self.log_partition(bias, values)
            residual = costs - self.costs(bias, values)
            is_small = np.abs(residual).max() <= _RESIDUAL * max(1.0, np.abs(values).max())
            if is_small and self.gamma < 1:
                return values, True
            policy = np.exp(self.log_policy(bias, values))
            step = solver.solve(
                self.discounted_system(policy), residual, 1e-3 if self.gamma < 1 else 1e-6
            )
            values = values + step
            if is_small:  # on long trips this last step still gains digits
                self.check_trips_end(policy, solver)
                return values, True
            if not (np.isfinite(values).all() and values.min() > floor):
                break
        return values, False

    def discounted_system(self, policy: np.ndarray) -> sparse.csr_array:
        """I − γ P for a policy by edge."""
        moves = self.space.matrix(np.where(policy > _NEGLIGIBLE, policy, 0.0))
        return sparse.eye_array(self.space.n_states, format="csr") - self.gamma * moves

    def check_trips_end(self, policy: np.ndarray, solver: "LinearSolver") -> None:
        """Refuse a policy by edge whose undiscounted trips are so long that rounding takes over."""
        if self.gamma < 1:
            return
        visits = solver.solve(self.discounted_system(policy), np.ones(self.space.n_states), 1e-6)
        too_long = ~((visits > 0) & (visits < _LONGEST_TRIP))
        if too_long.any():
            raise ModelError(
                f"trips take over {_LONGEST_TRIP:,.0f} moves to end, too many to add up "
                f"accurately, from {offenders(self.space.states[too_long])}. "
                "Give each step a cost, or use gamma < 1"
            )

    def _cheapest_way_out(self, bias: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """An upper bound on undiscounted values, from which Newton's steps only descend."""
        lengths = np.maximum(costs[self.space.sources] - bias, 0.0) + 1e-9
        ends = np.flatnonzero(self.space.degrees == 0)
        return distances_to(self.space, ends, lengths) + costs[ends].max()


def distances_to(space: StateSpace, ends: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """By state, the distance to the nearest end, for positive or infinite lengths by edge."""
    if not len(ends):
        return np.full(space.n_states, np.inf)
    return sparse.csgraph.dijkstra(space.matrix(lengths).T, indices=ends, min_only=True)


class LinearSolver:
    """Solves a series of similar sparse systems.

    Krylov steps are quick on well-connected graphs, where a factorisation would fill in. On the
    others, street networks among them, they stall and factorising is cheap. A singular system
    gives NaN.
    """

    def __init__(self) -> None:
        self._factors: sparse.linalg.SuperLU | None = None

    def solve(self, system: sparse.sparray, right: np.ndarray, tol: float = 1e-12) -> np.ndarray:
        if (size := np.linalg.norm(right)) == 0:
            return np.zeros_like(right)
        if len(right) >= _FACTORISE_BELOW:
            # A random start avoids BiCGSTAB's breakdown on a sparse right-hand side.
            start = np.random.default_rng(0).normal(size=len(right)) / np.sqrt(len(right))
            helper, steps = None, _KRYLOV_STEPS
            if self._factors is not None:  # the last system's factors precondition this one
                helper = sparse.linalg.LinearOperator(
                    system.shape, self._factors.solve, dtype=float
                )
                start, steps = self._factors.solve(right / size), _REUSE_STEPS
            with np.errstate(all="ignore"):
                guess, _ = sparse.linalg.bicgstab(
                    system, right / size, start, rtol=tol / 2, maxiter=steps, M=helper
                )
                if np.linalg.norm(system @ guess - right / size) <= tol:
                    return guess * size
        try:
            # I − γP is diagonally dominant, so it needs no pivoting, which would add fill-in.
            self._factors = sparse.linalg.splu(
                system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0
            )
        except RuntimeError:
            return np.full_like(right, np.nan)
        return self._factors.solve(right)
