"""Different LMDPs with the same optimal policy, which no log can tell apart.

Add c_k to every group's value at state k, and multiply each passive weight into k by exp(γ c_k).
The two changes cancel in the policy, and equation (7) gives the costs that go with them.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from graphirl.errors import ModelError, offenders
from graphirl.labels import as_numbers, label_index, locate
from graphirl.lmdp._problem import Problem
from graphirl.lmdp._solution import Solution, from_values, problem_of
from graphirl.states import DEFAULT_GROUP, compile_graph


def shift(model: Solution, offsets: Mapping[Hashable, float] | pd.Series) -> Solution:
    """Return the LMDPs with the same policy whose values are higher by the given offsets.

    `offsets` holds a number for each state to change, and applies to every group.

    Examples
    --------
    >>> from graphirl import lmdp
    >>> model = lmdp.solve(lmdp.grid_world(3))
    >>> twin = lmdp.shift(model, {(1, 1): -5.0})
    >>> np.allclose(twin.policy, model.policy), np.allclose(twin.costs, model.costs)
    (True, False)
    """
    problem = problem_of(model)
    if not isinstance(offsets, Mapping | pd.Series):
        raise ModelError(f"offsets must map states to numbers, not be a {type(offsets).__name__}")
    by_label = dict(offsets.items())
    amounts = as_numbers(list(by_label.values()))
    if not np.isfinite(amounts).all():
        wrong = label_index(by_label)[~np.isfinite(amounts)]
        raise ModelError(f"the offset is not a finite number at {offenders(wrong)}")
    states = locate(problem.space.states, by_label, "state")
    by_state = np.bincount(states, amounts, problem.space.n_states)
    log_weights = problem.log_passive + problem.gamma * by_state[problem.space.targets]
    return from_values(replace(problem, log_passive=log_weights), model._values + by_state)


def zero_cost_twin(model: Solution, *, group: Hashable | None = None) -> Solution:
    """Return the LMDPs with the same policy in which a group wants nothing (Theorem 1).

    That group's policy becomes the passive dynamics, and its costs and values become zero. The
    other groups keep their policies. `group` may be left out if there is only one.
    """
    problem = problem_of(model)
    if group is None and len(model.groups) > 1:
        raise ModelError(
            "groups share their passive dynamics, so only one can have zero costs; "
            f"pass group= with one of {offenders(model.groups)}"
        )
    number = 0 if group is None else locate(model.groups, [group], "group")[0]
    is_closed = problem.is_closed()
    if np.isinf(model._values[number]).any() or (is_closed[number] & ~is_closed).any():
        raise ModelError(
            f"group {offenders(model.groups[[number]])} has no twin without costs: it has stranded "
            "states, or closed edges that other groups take"
        )
    problem = replace(problem, log_passive=model._log_policy(number))
    if problem.edge_costs is not None:
        tolls = np.where(is_closed[number], 0.0, problem.edge_costs)
        problem = replace(problem, edge_costs=tolls - tolls[number])
    return from_values(problem, model._values - model._values[number])


def two_state_example(
    *, stay: float = 0.5, value: float = 1.0, factor: float = 2.0, gamma: float = 0.95
) -> tuple[Solution, Solution]:
    """Return the paper's two LMDPs on states 1 and 2 that have the same policy (its figure 2).

    Parameters
    ----------
    stay
        p, the first LMDP's passive probability of landing in state 1.
    value
        v, its value at state 1. The value at state 2 is zero.
    factor
        K. The second LMDP has p / (K − pK + p) and v − log(K) / γ in their place.
    gamma
        The discount.
    """
    if not (0 < stay < 1 and 0 < gamma < 1 and 0 < factor < np.inf and np.isfinite(value)):
        raise ModelError(
            "stay and gamma must lie between 0 and 1, factor be positive and value be finite"
        )
    space, _ = compile_graph(nx.DiGraph([(1, 1), (1, 2), (2, 1), (2, 2)]))
    groups = label_index([DEFAULT_GROUP], "group")
    problem = Problem(space, groups, gamma, np.log([stay, 1 - stay] * 2), np.zeros((1, 2)))
    first = from_values(problem, np.array([[value, 0.0]]))
    return first, shift(first, {1: -np.log(factor) / gamma})
