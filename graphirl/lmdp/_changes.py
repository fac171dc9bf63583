"""How traffic differs between two models, whose graphs may differ too."""

import numpy as np
import pandas as pd

from graphirl.errors import ModelError, offenders
from graphirl.labels import label_index
from graphirl.lmdp._behaviour import Start, expected_flows
from graphirl.lmdp._solution import Solution, problem_of
from graphirl.states import StateSpace


def compare_flows(
    before: Solution, after: Solution, start: Start = None, *, steps: int | None = None
) -> pd.DataFrame:
    """Return the expected moves along each edge before and after a change.

    Parameters
    ----------
    before, after
        Solutions or fits with the same groups.
    start, steps
        As in `expected_visits`. By default one trip starts at a state chosen uniformly among
        those that both graphs have.

    Returns
    -------
    DataFrame
        A row for each (source, target) of either graph. The columns are "before", "after" and
        "change", each with a column for every group. An edge that a graph lacks has flow zero.

    Examples
    --------
    >>> import networkx as nx
    >>> from graphirl import lmdp
    >>> before = lmdp.solve(nx.DiGraph([("home", "bridge"), ("home", "ferry")]))
    >>> graph = before.to_networkx()
    >>> graph.remove_edge("home", "bridge")
    >>> compare_flows(before, lmdp.solve(graph), {"home": 100})["change", "all"].to_dict()
    {('home', 'bridge'): -50.0, ('home', 'ferry'): 50.0}
    """
    space = joint_space(before, after)
    if odd := sorted(set(before.groups) ^ set(after.groups), key=str):
        raise ModelError(f"the models need the same groups, but only one has {offenders(odd)}")
    if start is None:
        old, new = before._problem.space.states, after._problem.space.states
        if not len(shared := old[new.get_indexer(old) >= 0]):
            raise ModelError("the two graphs have no state in common")
        start = dict.fromkeys(shared, 1 / len(shared))
    flows = []
    for model in (before, after):
        table = expected_flows(model, start, steps=steps)
        flows.append(space.by_edge(table, "flow")[:, model.groups.get_indexer(before.groups)])
    sides = pd.Index(["before", "after", "change"])
    codes = np.indices((len(sides), len(before.groups))).reshape(2, -1)
    columns = pd.MultiIndex([sides, before.groups], codes, names=["flow", "group"])
    return pd.DataFrame(np.hstack([*flows, flows[1] - flows[0]]), space.edge_index, columns)


def joint_space(before: Solution, after: Solution) -> StateSpace:
    """The states and edges of either model."""
    spaces = problem_of(before).space, problem_of(after).space
    states = label_index(dict.fromkeys(state for space in spaces for state in space.states))
    ends = [states.get_indexer(s.states)[np.array([s.sources, s.targets])] for s in spaces]
    return StateSpace.from_moves(states, *np.hstack(ends))


def open_edges(space: StateSpace, model: Solution) -> np.ndarray:
    """By edge of a joint space, whether this model's walkers can take it."""
    is_open = model._problem.log_passive > -np.inf
    return space.by_edge(pd.Series(is_open, model._problem.space.edge_index), "the model") > 0
