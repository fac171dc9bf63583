"""Solve a graph, and present the answer in the user's labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from graphirl.errors import DataError, ModelError, check_memory, counted, plain
from graphirl.labels import unknown_labels
from graphirl.lmdp._choices import Choices
from graphirl.lmdp._problem import MEMORY_LIMIT, Problem, read_problem
from graphirl.notebook import html_view
from graphirl.tables import distinct, positions
from graphirl.transitions import Transitions
from graphirl.transitions.internal import check_log, describe_strays, edge_numbers


class Score(float):
    """Mean negative log-likelihood per move, in nats: a float that knows what it averages.

    Attributes
    ----------
    scored, skipped
        The numbers of moves that were scored, and left out because the model lacks them.
    """

    scored: float
    skipped: float

    def __new__(cls, loss: float, scored: float = 0, skipped: float = 0) -> Self:
        score = super().__new__(cls, loss)
        score.scored, score.skipped = scored, skipped
        return score

    def __repr__(self) -> str:
        note = f" ({counted(self.skipped, 'move')} skipped)" if self.skipped else ""
        return f"{float(self)!r}{note}"


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Solved LMDPs, one for each group, that share a graph and its passive dynamics."""

    _problem: Problem
    _values: np.ndarray  # (group, state)

    @property
    def gamma(self) -> float:
        """The discount."""
        return self._problem.gamma

    @property
    def states(self) -> pd.Index:
        """The states."""
        return self._problem.space.state_index

    @property
    def groups(self) -> pd.Index:
        """The groups."""
        return self._problem.groups

    @property
    def positions(self) -> pd.DataFrame | None:
        """The `x` and `y` of each state, or None if the graph does not give them all."""
        return self._problem.space.positions()

    @property
    def values(self) -> pd.DataFrame:
        """Expected future cost under the optimal policy, states × groups. Low is good."""
        return self._problem.state_table(self._values)

    @property
    def costs(self) -> pd.DataFrame:
        """The cost of one step spent at a state, states × groups."""
        return self._problem.state_table(self._problem.costs)

    @property
    def edge_costs(self) -> pd.DataFrame:
        """The cost of taking an edge, (source, target) × groups."""
        costs, shape = self._problem.edge_costs, (len(self.groups), self._problem.space.n_edges)
        return self._problem.edge_table(np.zeros(shape) if costs is None else costs)

    @property
    def passive(self) -> pd.Series:
        """The probability of each move when nothing is wanted, by (source, target)."""
        index = self._problem.space.edge_index
        return pd.Series(np.exp(self._problem.log_passive), index=index.view(), name="passive")

    @property
    def policy(self) -> pd.DataFrame:
        """The probability of each move under the optimal policy, (source, target) × groups."""
        return self._problem.edge_table(self._policy)

    @property
    def actions(self) -> pd.DataFrame:
        """The optimal actions log(policy / passive), (source, target) × groups."""
        log_passive = self._problem.log_passive
        actions = np.zeros((len(self.groups), len(log_passive)))
        for group, row in enumerate(actions):
            np.subtract(self._log_policy(group), log_passive, out=row, where=log_passive > -np.inf)
        return self._problem.edge_table(actions)

    def score(self, log: Transitions, *, skip_unknown: bool = False) -> Score:
        """Return the mean negative log-likelihood per move of a log, in nats. Low is good.

        A move that the graph lacks is an error, unless `skip_unknown` is set: then it is left
        out, and counted in the result's `skipped`. An unknown group is always an error.
        """
        counts, skipped = self._align(log, skip_unknown)
        choices = Choices.from_counts(self._problem.space, counts)
        logits = choices.logits(self.gamma, self._problem.log_passive, self._values)
        if self._problem.edge_costs is not None:
            logits -= self._problem.edge_costs[choices.groups, choices.edges]
        made = choices.counts > 0
        total = choices.counts[made] @ choices.rows.log_softmax(logits)[made]
        return Score(0.0 - total / counts.sum(), log.n_moves - skipped, skipped)

    def to_networkx(self) -> nx.DiGraph:
        """Return a graph that states this model, to change and pass to `lmdp.solve`."""
        return self._problem.to_networkx()

    def _align(self, log: Transitions, skip_unknown: bool) -> tuple[sparse.csr_array, float]:
        """Restate a log's counts on this model's groups and edges; also count what has no edge."""
        check_log(log)
        space, moves = self._problem.space, log.to_frame()
        groups = positions(self.groups, moves.group)
        if (groups < 0).any():
            unknown = distinct(moves.group[groups < 0], "group")
            raise DataError("the log has " + unknown_labels(self.groups, unknown, "group"))
        edges = edge_numbers(space, moves)
        known = edges >= 0
        if not known.all() and not (skip_unknown and known.any()):
            advice = ". Pass skip_unknown=True to score the other moves" if known.any() else ""
            raise DataError(describe_strays(space, moves[~known]) + advice)
        entries = moves["count"].to_numpy(dtype=float)[known], (groups[known], edges[known])
        counts = sparse.csr_array(entries, shape=(len(self.groups), space.n_edges))
        return counts, plain(moves["count"][~known].sum())

    def _log_policy(self, group: int) -> np.ndarray:
        return self._problem.log_policy(group, self._values)

    @cached_property
    def _policy(self) -> np.ndarray:
        shape = len(self.groups), self._problem.space.n_edges
        what, needed = "the policy of every group on every edge", 16 * shape[0] * shape[1]
        check_memory(what, needed, MEMORY_LIMIT, "Scoring does not need it")
        policy = np.empty(shape)
        for group, row in enumerate(policy):
            np.exp(self._log_policy(group), out=row)
        return policy

    def _to_state_(self) -> dict[str, Any]:
        return {"problem": self._problem, "values": self._values}

    @classmethod
    def _from_state_(cls, state: Mapping[str, Any]) -> Self:
        return cls(state["problem"], state["values"])

    def _repr_html_(self) -> str:
        return html_view(self, {"Values": self.values})

    def __repr__(self) -> str:
        return f"<Solution: {self._problem.describe()}>"


def solve(graph: nx.Graph, gamma: float | None = None) -> Solution:
    """Find the optimal values and policy of each group on a graph.

    Parameters
    ----------
    graph
        Any networkx graph. A node's "cost" is a number or `{group: number}`, and zero if absent.
        A trip ends, after paying its cost once, at a node with "terminal" set or with no way out.
        An edge's "passive" is a weight, one if absent, that is normalised per source. An edge may
        have a "cost" too, which need not name every group.
    gamma
        The discount, from 0 to 1. By default the graph's "gamma", or else 0.95. At 1 every state
        has to be able to reach a terminal one.

    Examples
    --------
    >>> graph = nx.path_graph(["home", "street", "park"])
    >>> nx.set_node_attributes(graph, {"home": 1, "street": 1, "park": 0}, "cost")
    >>> solve(graph, gamma=0.9).policy.loc["street"].round(3)
    group     all
    target
    home    0.289
    park    0.711
    """
    problem = read_problem(graph, gamma)
    values = np.empty_like(problem.costs)
    for number, group in enumerate(problem.groups):
        bias, costs = problem.bias(number), problem.costs[number]
        values[number], is_solved = problem.bellman.solve(bias, costs)
        if not is_solved:
            cheapest = plain(problem.space.states[np.argmin(costs)])
            raise ModelError(
                f"group {group!r} has no finite optimal values at gamma={problem.gamma:g}: it "
                f"gains by never ending its trip (its cheapest state is {cheapest!r}). "
                "Raise the costs, or lower gamma"
            )
    return Solution(problem, values)


def from_values(problem: Problem, values: np.ndarray) -> Solution:
    """The solution with these values. The problem's own costs are not used."""
    return Solution(problem.with_costs_for(values), values)


def problem_of(model: Solution) -> Problem:
    """The arrays that state a model. Anything but a solution or a fit is refused."""
    if not isinstance(model, Solution):
        kind = type(model).__name__
        raise ModelError(f"expected the result of lmdp.solve or irl.fit, not {kind}")
    return model._problem


def values_of(model: Solution) -> np.ndarray:
    """A model's values as a (group, state) array."""
    return model._values
