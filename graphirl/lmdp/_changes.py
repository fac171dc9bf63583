"""How traffic differs between two models, whose graphs may differ too."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from graphirl.errors import GraphIRLWarning, ModelError, offenders
from graphirl.labels import label_index
from graphirl.lmdp._behaviour import Start, expected_flows, labelled
from graphirl.lmdp._solution import Solution, problem_of
from graphirl.states import Attributes, StateSpace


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
        those that both graphs have, and where nobody is stranded.

    Returns
    -------
    DataFrame
        A row for each (source, target) of either graph. The columns are "before", "after" and
        "change", each with a column for every group. An edge that a graph lacks has flow zero.
        Without `steps` the moves are discounted, as its ``attrs`` say; see `expected_visits`.

    Examples
    --------
    >>> import networkx as nx
    >>> from graphirl import lmdp
    >>> before = lmdp.solve(nx.DiGraph([("home", "bridge"), ("home", "ferry")]))
    >>> after = before.changed(close=[("home", "bridge")])
    >>> compare_flows(before, after, {"home": 100})["change", "all"].to_dict()
    {('home', 'bridge'): -50.0, ('home', 'ferry'): 50.0}
    """
    space = joint_space(before, after)
    if odd := sorted(set(before.groups) ^ set(after.groups), key=str):
        raise ModelError(f"the models need the same groups, but only one has {offenders(odd)}")
    if steps is None and before.gamma != after.gamma:
        warnings.warn(
            f"the flows are discounted by {before.gamma:g} before and by {after.gamma:g} after, "
            "which alone changes them; pass steps= to compare plain counts",
            GraphIRLWarning,
            stacklevel=2,
        )
    if start is None:
        old, new = (
            model._problem.space.states[np.isfinite(model._values).all(axis=0)]
            for model in (before, after)
        )
        if not len(shared := old[new.get_indexer(old) >= 0]):
            raise ModelError("the two graphs have no state in common where a trip can start")
        start = dict.fromkeys(shared, 1 / len(shared))
    flows = []
    for model in (before, after):
        table = expected_flows(model, start, steps=steps)
        flows.append(space.by_edge(table, "flow")[:, model.groups.get_indexer(before.groups)])
    sides = pd.Index(["before", "after", "change"])
    codes = np.indices((len(sides), len(before.groups))).reshape(2, -1)
    columns = pd.MultiIndex([sides, before.groups], codes, names=["flow", "group"])
    table = pd.DataFrame(np.hstack([*flows, flows[1] - flows[0]]), space.edge_index, columns)
    return labelled(table, "moves", after.gamma, steps)


def joint_space(before: Solution, after: Solution) -> StateSpace:
    """The states and edges of either model, with the later one's attributes where both have any."""
    spaces = problem_of(before).space, problem_of(after).space
    if spaces[0] is spaces[1]:
        return spaces[0]
    states = label_index(dict.fromkeys(state for space in spaces for state in space.states))
    numbers = [states.get_indexer(space.states) for space in spaces]
    ends = [at[np.array([s.sources, s.targets])] for at, s in zip(numbers, spaces, strict=True)]
    joint = StateSpace.from_moves(states, *np.hstack(ends))
    edges = [joint.find_edges(*pairs) for pairs in ends]
    return replace(
        joint,
        node_attributes=_merged([s.node_attributes for s in spaces], numbers, joint.n_states),
        edge_attributes=_merged([s.edge_attributes for s in spaces], edges, joint.n_edges),
        graph_attributes={**spaces[0].graph_attributes, **spaces[1].graph_attributes},
    )


def _merged(parts: list[Attributes], places: list[np.ndarray], size: int) -> Attributes:
    merged: dict[Hashable, list[Any]] = {}
    for attributes, rows in zip(parts, places, strict=True):
        for name, items in attributes.items():
            column = merged.setdefault(name, [None] * size)
            for row, item in zip(rows.tolist(), items, strict=True):
                if item is not None:
                    column[row] = item
    return merged


def open_edges(space: StateSpace, model: Solution) -> pd.DataFrame:
    """Whether a model has each edge of a joint space and leaves it open, edges × groups."""
    is_open = model._problem.edge_table(~model._problem.is_closed())
    return pd.DataFrame(space.by_edge(is_open, "the model") > 0, space.edge_index, model.groups)
