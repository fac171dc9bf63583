"""Whose path this is, and where it goes next.

Under group i a path s_0 … s_T has the log-likelihood Σ_t log p*_i(s_t+1 | s_t). Its start is given,
and so is its length: neither counts as evidence.
"""

from collections.abc import Hashable, Iterable, Mapping, Set
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from graphirl.errors import DataError, ModelError, check_whole, counted, offenders, plain
from graphirl.labels import label_index, locate, table_index, unknown_labels
from graphirl.lmdp._behaviour import read_weights
from graphirl.lmdp._solution import Solution, problem_of
from graphirl.progress import progress_bar, working
from graphirl.states import StateSpace

Path: TypeAlias = Iterable[Hashable]
Paths: TypeAlias = Iterable[Path] | Mapping[Any, Path] | pd.Series
Prior: TypeAlias = Mapping[Any, float] | pd.Series | None


@working("scoring paths")
def path_log_likelihood(
    model: Solution, paths: Paths, *, skip_unknown: bool = False
) -> pd.DataFrame:
    """Return the log-probability of each path's moves given its start, paths × groups.

    Parameters
    ----------
    model
        A solution or a fit.
    paths
        Lists of states: in a list, or in a mapping or a Series by trip. A path of one state has
        no moves and gets zero. One that takes a closed edge gets −inf.
    skip_unknown
        Leave out moves that the graph lacks, which are otherwise an error. Their number is in the
        result's ``attrs["skipped"]``.
    """
    space = problem_of(model).space
    trips, walks = read_paths(paths)
    counts, skipped = count_moves(space, trips, walks, skip_unknown)
    totals = np.column_stack([counts @ model._log_policy(i) for i in range(len(model.groups))])
    table = pd.DataFrame(totals, table_index(trips), model.groups.view())
    table.attrs["skipped"] = skipped
    return table


def group_posterior(
    model: Solution, paths: Paths, *, prior: Prior = None, skip_unknown: bool = False
) -> pd.DataFrame:
    """Return the probability that each path was made by each group, paths × groups.

    Parameters
    ----------
    model, paths, skip_unknown
        As in `path_log_likelihood`.
    prior
        Weights by group, such as their numbers of trips. A group that is not listed is ruled out.
        By default all are equally likely.

    Examples
    --------
    >>> from graphirl import lmdp
    >>> model = lmdp.solve(lmdp.grid_world(1, 5, goals={"west": (0, 0), "east": (0, 4)}))
    >>> group_posterior(model, {"ann": [(0, 2), (0, 3), (0, 4)]}).idxmax(axis=1).to_dict()
    {'ann': 'east'}
    """
    table = path_log_likelihood(model, paths, skip_unknown=skip_unknown)
    joint = table.to_numpy() + _log_prior(model.groups, prior)
    if (impossible := np.isneginf(joint).all(axis=1)).any():
        raise DataError(
            f"no group can make path {offenders(table.index[impossible])}: "
            "it takes an edge whose passive probability is zero, or meets an infinite cost"
        )
    table.iloc[:] = softmax(joint, axis=1)
    return table


def forecast(
    model: Solution, path: Path, *, steps: int = 1, prior: Prior = None, skip_unknown: bool = False
) -> pd.Series:
    """Return the probability that a walker is at each state after some more moves.

    Each group follows its own policy, and counts by its posterior. A walker whose trip ends sooner
    stays at the terminal, dead-end or stranded state, so the probabilities sum to one.

    Parameters
    ----------
    model, prior, skip_unknown
        As in `group_posterior`.
    path
        The states so far, at least one. The graph must have the last.
    steps
        The number of further moves.

    Examples
    --------
    >>> from graphirl import lmdp
    >>> model = lmdp.solve(lmdp.grid_world(1, 5, goals={"west": (0, 0), "east": (0, 4)}))
    >>> forecast(model, [(0, 1), (0, 2)], steps=5).idxmax() == (0, 4)
    True
    """
    check_whole("steps", steps, least=0)
    walk = read_path(path, "the path")
    shares = group_posterior(model, [walk], prior=prior, skip_unknown=skip_unknown).to_numpy()[0]
    space = model._problem.space
    last = _position(space.states, walk[-1], "state")
    chances = np.zeros(space.n_states)
    with progress_bar("forecasting", True, steps * len(np.flatnonzero(shares))) as bar:
        for group in np.flatnonzero(shares):
            forward, here = space.matrix(model._policy[group]).T, np.zeros(space.n_states)
            here[last] = shares[group]
            has_ended = (space.degrees == 0) | np.isinf(model._values[group])
            for _ in range(steps):
                here = forward @ here + here * has_ended
                bar.update()
            chances += here
    return pd.Series(chances, model.states.view(), name="probability")


def most_likely_route(
    model: Solution, start: Hashable, end: Hashable, *, group: Hashable = None
) -> list[Hashable]:
    """Return the likeliest of a group's paths between two states, both included.

    `group` can be left out if the model has only one. Of equally likely routes, one is returned.

    Examples
    --------
    >>> from graphirl import lmdp
    >>> model = lmdp.solve(lmdp.grid_world(2, 3, goals={"all": (1, 2)}, obstacles=[(1, 1)]))
    >>> most_likely_route(model, (1, 0), (1, 2))
    [(1, 0), (0, 0), (0, 1), (0, 2), (1, 2)]
    """
    space = problem_of(model).space
    if group is None and len(model.groups) > 1:
        raise ModelError(f"pass group= to say whose route it is: {offenders(model.groups)}")
    number = 0 if group is None else _position(model.groups, group, "group")
    first, last = (_position(space.states, state, "state") for state in (start, end))
    surprise = space.matrix(np.abs(model._log_policy(number)))
    distances, previous = sparse.csgraph.dijkstra(surprise, indices=first, return_predecessors=True)
    if np.isinf(distances[last]):
        raise ModelError(f"no route leads from {plain(start)!r} to {plain(end)!r}")
    backwards = [last]
    while backwards[-1] != first:
        backwards.append(previous[backwards[-1]])
    return space.states[backwards[::-1]].tolist()


def _position(known: pd.Index, label: Hashable, kind: str) -> int:
    if not pd.api.types.is_hashable(label):
        raise ModelError(f"expected one {kind}, not {label!r}")
    return int(locate(known, [label], kind)[0])


def read_paths(paths: Paths) -> tuple[pd.Index, list[list[Hashable]]]:
    if isinstance(paths, str | pd.DataFrame) or not isinstance(paths, Iterable):
        raise DataError(
            "paths must be lists of states, in a list or in a mapping or Series by trip; "
            f"found a {type(paths).__name__}"
        )
    named = list(paths.items() if isinstance(paths, Mapping | pd.Series) else enumerate(paths))
    trips = label_index((trip for trip, _ in named), "trip")
    return trips, [read_path(path, f"path {plain(trip)!r}") for trip, path in named]


def read_path(path: Any, name: str) -> list[Hashable]:
    if isinstance(path, str | Mapping | Set | pd.DataFrame) or not isinstance(path, Iterable):
        raise DataError(f"{name} must be a list of states, not {path!r:.60}")
    if not (walk := list(path)):
        raise DataError(f"{name} has no states")
    return walk


def count_moves(
    space: StateSpace, trips: pd.Index, walks: list[list[Hashable]], skip_unknown: bool
) -> tuple[sparse.csr_array, int]:
    """The moves as a (path, edge) matrix, and the number of those that have no edge."""
    visits = list(chain.from_iterable(walks))
    owners = np.repeat(np.arange(len(walks)), [len(walk) for walk in walks])
    number = {state: position for position, state in enumerate(space.states)}
    try:
        states = np.array([number.get(state, -1) for state in visits], dtype=np.int64)
    except TypeError:
        at = next(at for at, state in enumerate(visits) if not pd.api.types.is_hashable(state))
        raise DataError(
            f"path {plain(trips[owners[at]])!r} has {visits[at]!r:.60} where a state should be; "
            "a state is hashable, such as a tuple"
        ) from None
    if len(walks) and (states < 0).all() and all(tuple(walk) in number for walk in walks):
        raise DataError("this is one path, where a list of paths is expected; pass [path]")
    moves = np.flatnonzero(owners[:-1] == owners[1:])
    edges = space.find_edges(states[moves], states[moves + 1])
    known = edges >= 0
    if not skip_unknown:
        advice = "Pass skip_unknown=True to use the other moves"
        if len(strays := np.flatnonzero(states < 0)):
            unknown = label_index(dict.fromkeys(visits[at] for at in strays))
            raise DataError(
                f"in path {offenders(trips[np.unique(owners[strays])])}: "
                f"{unknown_labels(space.states, unknown, 'state')}"
            )
        if len(strays := moves[~known]):
            pairs = list(dict.fromkeys((visits[at], visits[at + 1]) for at in strays))
            if space.terminal[states[strays]].any():
                advice = f"No move can leave a terminal state. {advice}"
            raise DataError(
                f"in path {offenders(trips[np.unique(owners[strays])])}: the graph lacks "
                f"{counted(len(pairs), 'move')}: {offenders(pairs)}. {advice}"
            )
    entries = np.ones(known.sum()), (owners[moves[known]], edges[known])
    return sparse.csr_array(entries, shape=(len(walks), space.n_edges)), int((~known).sum())


def _log_prior(groups: pd.Index, prior: Prior) -> np.ndarray:
    if prior is None:
        return np.zeros(len(groups))
    if not isinstance(prior, Mapping | pd.Series):
        raise ModelError(f"prior must map groups to weights, not be a {type(prior).__name__}")
    with np.errstate(divide="ignore"):
        return np.log(read_weights(prior, groups, "group", "the weights in prior"))
