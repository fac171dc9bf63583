"""Solve a graph, and present the answer in the user's labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from graphirl.errors import DataError, ModelError, check_memory, counted, plain
from graphirl.labels import unknown_labels
from graphirl.lmdp._choices import Choices
from graphirl.lmdp._problem import MEMORY_LIMIT, Problem, read_problem
from graphirl.notebook import html_view
from graphirl.transitions import Transitions, _encode
from graphirl.transitions.internal import check_log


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
        return self._by_state(self._values)

    @property
    def costs(self) -> pd.DataFrame:
        """The cost of one step spent at a state, states × groups."""
        return self._by_state(self._problem.costs)

    @property
    def edge_costs(self) -> pd.DataFrame:
        """The cost of taking an edge, (source, target) × groups."""
        costs, space = self._problem.edge_costs, self._problem.space
        return self._by_edge(
            np.zeros((len(self.groups), space.n_edges)) if costs is None else costs
        )

    @property
    def passive(self) -> pd.Series:
        """The probability of each move when nothing is wanted, by (source, target)."""
        index = self._problem.space.edge_index
        return pd.Series(np.exp(self._problem.log_passive), index=index.view(), name="passive")

    @property
    def policy(self) -> pd.DataFrame:
        """The probability of each move under the optimal policy, (source, target) × groups."""
        return self._by_edge(self._policy)

    @property
    def actions(self) -> pd.DataFrame:
        """The optimal actions log(policy / passive), (source, target) × groups."""
        log_passive = self._problem.log_passive
        actions = np.zeros((len(self.groups), len(log_passive)))
        for group, row in enumerate(actions):
            np.subtract(self._log_policy(group), log_passive, out=row, where=log_passive > -np.inf)
        return self._by_edge(actions)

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
        groups = _encode.positions(self.groups, moves.group)
        if (groups < 0).any():
            unknown = _encode.distinct(moves.group[groups < 0], "group")
            raise DataError("the log has " + unknown_labels(self.groups, unknown, "group"))
        edges = _encode.edge_numbers(space, moves)
        known = edges >= 0
        if not known.all() and not (skip_unknown and known.any()):
            advice = ". Pass skip_unknown=True to score the other moves" if known.any() else ""
            raise DataError(_encode.describe_strays(space, moves[~known]) + advice)
        entries = moves["count"].to_numpy(dtype=float)[known], (groups[known], edges[known])
        counts = sparse.csr_array(entries, shape=(len(self.groups), space.n_edges))
        return counts, plain(moves["count"][~known].sum())

    def _log_policy(self, group: int) -> np.ndarray:
        return self._problem.bellman.log_policy(self._problem.bias(group), self._values[group])

    @cached_property
    def _policy(self) -> np.ndarray:
        shape = len(self.groups), self._problem.space.n_edges
        advice = "Scoring does not need it"
        check_memory(
            "the policy of every group on every edge",
            16 * shape[0] * shape[1],
            MEMORY_LIMIT,
            advice,
        )
        policy = np.empty(shape)
        for group, row in enumerate(policy):
            np.exp(self._log_policy(group), out=row)
        return policy

    def _by_state(self, array: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(array.T, self.states.view(), self.groups.view(), copy=True)

    def _by_edge(self, array: np.ndarray) -> pd.DataFrame:
        index = self._problem.space.edge_index
        return pd.DataFrame(array.T, index.view(), self.groups.view(), copy=True)

    def _sizes(self) -> str:
        space = self._problem.space
        sizes = len(self.groups), space.n_states, space.n_edges
        parts = ", ".join(map(counted, sizes, ("group", "state", "edge")))
        return f"{parts}, gamma={self.gamma:g}"

    def _repr_html_(self) -> str:
        return html_view(self, {"Values": self.values})

    def __repr__(self) -> str:
        return f"<Solution: {self._sizes()}>"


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


def check_solution(model: object) -> None:
    if not isinstance(model, Solution):
        raise ModelError(
            f"expected the result of lmdp.solve or irl.fit, not {type(model).__name__}"
        )
