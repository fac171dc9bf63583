"""Read a what-if, in the user's labels, into a problem's costs."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from graphirl.errors import ModelError, check_memory, plain
from graphirl.labels import label_index, locate, unknown_labels
from graphirl.lmdp._problem import MEMORY_LIMIT, Problem
from graphirl.states import StateSpace

Edges: TypeAlias = Iterable[tuple[Hashable, Hashable]]
AddedCosts: TypeAlias = Mapping[Any, float | Mapping[Any, float]] | pd.Series


def edited(problem: Problem, close: Edges, costs: AddedCosts) -> Problem:
    """The problem with an infinite cost on the edges to close, and the other costs added."""
    space, groups = problem.space, problem.groups
    if not isinstance(costs, Mapping | pd.Series):
        raise ModelError(
            f"costs must map edges or states to numbers, not be a {type(costs).__name__}"
        )
    needed = 16 * len(groups) * space.n_edges
    check_memory(f"changing {len(groups):,} groups", needed, MEMORY_LIMIT, "Fit fewer at a time")
    state_costs = problem.costs.copy()
    edge_costs = np.zeros((len(groups), space.n_edges))
    if problem.edge_costs is not None:
        edge_costs += problem.edge_costs

    added = list(costs.items())
    places = [place for place, _ in added]
    states, edges = space.states.get_indexer(label_index(places)), _edge_numbers(space, places)
    for (place, amount), state, edge in zip(added, states, edges, strict=True):
        if state >= 0 and edge >= 0:
            raise ModelError(f"{plain(place)!r} in costs is both a state and an edge; rename it")
        if state >= 0:
            state_costs[:, state] += _by_group(amount, groups, place)
        elif edge >= 0:
            edge_costs[:, edge] += _by_group(amount, groups, place)
        elif _is_pair(place):
            _refuse_edge(space, place, "costs")
        else:
            unknown = unknown_labels(space.states, label_index([place]), "state")
            raise ModelError(f"costs has {unknown}")
    edge_costs[:, read_edges(space, close, "close")] = np.inf
    return replace(problem, costs=state_costs, edge_costs=edge_costs if edge_costs.any() else None)


def read_edges(space: StateSpace, edges: Edges, name: str) -> np.ndarray:
    """The numbers of the (source, target) pairs that the argument `name` lists."""
    if isinstance(edges, str) or not isinstance(edges, Iterable):
        raise ModelError(f"{name} must be a list of (source, target) pairs, not {edges!r}")
    pairs = [tuple(pair) if isinstance(pair, list | np.ndarray) else pair for pair in edges]
    numbers = _edge_numbers(space, pairs)
    for at in np.flatnonzero(numbers < 0):
        _refuse_edge(space, pairs[at], name)
    return numbers[numbers >= 0]


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and pd.api.types.is_hashable(item)


def _edge_numbers(space: StateSpace, items: list[Any]) -> np.ndarray:
    """The edge that each item names, or -1."""
    pairs = [item if _is_pair(item) else (None, None) for item in items]
    ends = (space.states.get_indexer(label_index(pair[end] for pair in pairs)) for end in (0, 1))
    return space.find_edges(*ends)


def _refuse_edge(space: StateSpace, item: Any, name: str) -> None:
    """Say why an item is no edge. The way back out of a terminal state is let pass."""
    if pd.api.types.is_hashable(item) and space.states.get_indexer(label_index([item]))[0] >= 0:
        raise ModelError(
            f"{name} lists edges, as in [(source, target)], but {plain(item)!r} is a state. "
            "A state is closed by giving it an infinite cost"
        )
    if not _is_pair(item):
        raise ModelError(f"{name} must list (source, target) pairs, but has {plain(item)!r}")
    ends = label_index(item)
    if ((found := space.states.get_indexer(ends)) < 0).any():
        unknown = unknown_labels(space.states, ends[found < 0], "state")
        raise ModelError(f"{plain(item)!r} in {name} has {unknown}")
    has_reverse = space.find_edges(found[1:], found[:1])[0] >= 0
    if not (has_reverse and space.terminal[found[0]]):
        hint = "; it runs only the other way" if has_reverse else ""
        raise ModelError(f"the graph lacks the edge {plain(item)!r} in {name}{hint}")


def _by_group(amount: Any, groups: pd.Index, place: Hashable) -> np.ndarray:
    is_keyed = isinstance(amount, Mapping | pd.Series)
    numbers = [number for _, number in amount.items()] if is_keyed else [amount]
    for number in numbers:
        if not (isinstance(number, Real) and float(number) > -np.inf):
            raise ModelError(
                f"the cost added at {plain(place)!r} must be a number or inf, not {plain(number)!r}"
            )
    if not is_keyed:
        return np.full(len(groups), float(amount))
    return np.bincount(
        locate(groups, amount.keys(), "group"), np.array(numbers, float), len(groups)
    )
