"""Read users' trips and demand tables into node and arc numbers."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from graphirl import tables
from graphirl.errors import DataError, counted, offenders, plain
from graphirl.labels import label_index, unknown_labels
from graphirl.lmdp.internal import Paths, read_paths
from graphirl.routes._network import Network

TripsLike: TypeAlias = pd.DataFrame | Paths
DemandLike: TypeAlias = pd.DataFrame | pd.Series | Mapping[tuple[Hashable, Hashable], float]
Groups: TypeAlias = str | Mapping[Any, Hashable] | pd.Series | None

DEMAND_ROLES = ("origin", "destination", "trips")


@dataclass(frozen=True, eq=False)
class Trips:
    """Each trip's first and last node, its last row in the layout, and (trip, arc) counts."""

    ids: pd.Index
    origins: np.ndarray
    destinations: np.ndarray
    last_rows: np.ndarray
    counts: sparse.csr_array

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def has_moved(self) -> np.ndarray:
        return np.diff(self.counts.indptr) > 0

    def count_tours(self, network: Network) -> int:
        """The number of trips that leave a state and return to it."""
        space, edges = network.space, network.arc_edges
        moves = self.counts.tocoo()
        sources, targets = space.sources[edges[moves.col]], space.targets[edges[moves.col]]
        shape = len(self), space.n_states
        entries = sparse.csr_array((moves.data * (sources != targets), (moves.row, targets)), shape)
        entries += sparse.csr_array(
            (np.ones(len(self)), (np.arange(len(self)), self.origins)), shape
        )
        return int((entries.max(axis=1).toarray() > 1).sum())

    def subset(self, kept: np.ndarray) -> Self:
        parts = self.ids, self.origins, self.destinations, self.last_rows, self.counts
        return type(self)(*(part[kept] for part in parts))


class Demand(NamedTuple):
    """A demand table's distinct pairs of nodes, with `trips` as (group, pair)."""

    origins: np.ndarray
    destinations: np.ndarray
    trips: np.ndarray

    def labels(self, states: pd.Index) -> pd.MultiIndex:
        codes = [self.origins, self.destinations]
        return pd.MultiIndex([states, states], codes, names=["origin", "destination"])


def read_trips(network: Network, trips: TripsLike) -> Trips:
    """Read a table of visits or some paths. Every move has to be an edge."""
    if isinstance(trips := tables.as_pandas(trips), pd.DataFrame):
        ids, owners, order = ordered_visits(trips)
        labels = tables.column(trips, tables.usual_names(trips, state="state")[0]).iloc[order]
    else:
        ids, paths = read_paths(trips)
        owners = np.repeat(np.arange(len(ids)), [len(path) for path in paths])
        labels = pd.Series(list(chain.from_iterable(paths)), dtype=object)
        if wrong := [label for label in labels if not pd.api.types.is_hashable(label)]:
            raise DataError(f"a state must be hashable, such as a tuple; found {wrong[0]!r}")
        if (gaps := labels.isna().to_numpy()).any():
            raise DataError(f"a state is missing in path {offenders(ids[np.unique(owners[gaps])])}")
    if not len(ids):
        raise DataError("there are no trips")
    space, layout = network.space, network.layout
    nodes = _nodes(space.states, labels, "the trips have")
    moves = np.flatnonzero(owners[1:] == owners[:-1])
    edges = space.find_edges(nodes[moves], nodes[moves + 1])
    if len(strays := moves[edges < 0]):
        _refuse_moves(network, ids[np.unique(owners[strays])], nodes[strays], nodes[strays + 1])
    is_first = np.diff(owners[moves], prepend=-1) > 0
    arcs = np.where(is_first, layout.n_inner + edges, edges)
    if network.has_turns:
        later = np.flatnonzero(~is_first)
        arcs[later] = network.find_turns(edges[later - 1], edges[later])
    shape = len(ids), len(layout.rows)
    counts = sparse.csr_array((np.ones(len(arcs)), (owners[moves], arcs)), shape)
    bounds = np.searchsorted(owners, np.arange(len(ids) + 1))
    origins = nodes[bounds[:-1]]
    last_rows = layout.n_positions + origins
    is_last = np.diff(owners[moves], append=len(ids)) > 0
    last_rows[owners[moves][is_last]] = layout.columns[arcs[is_last]]
    return Trips(ids, origins, nodes[bounds[1:] - 1], last_rows, counts)


def read_groups(trips: TripsLike, ids: pd.Index, group: Groups) -> pd.Series:
    """Each trip's group, from a column of the visits or from a mapping by trip."""
    if isinstance(group, Mapping | pd.Series):
        if absent := [trip for trip in ids if trip not in group or pd.isna(group[trip]) is True]:
            raise DataError(f"group has no entry for trip {offenders(absent)}")
        return pd.Series([group[trip] for trip in ids], dtype=object)
    if not isinstance(trips := tables.as_pandas(trips), pd.DataFrame) or not isinstance(group, str):
        raise DataError("group must name a column of the visits, or map each trip to its group")
    cells = tables.column(trips, group)
    owners = tables.positions(ids, trips[tables.usual_names(trips, trip="trip")[0]])
    codes, firsts = pd.factorize(cells)[0], np.unique(owners, return_index=True)[1]
    if (changes := codes != codes[firsts][owners]).any():
        raise DataError(
            f"column {group!r} changes within trip {offenders(ids[np.unique(owners[changes])])}; "
            "a trip has one group"
        )
    return cells.iloc[firsts].astype(object)


def read_demand(states: pd.Index, shares: pd.Series, demand: DemandLike) -> Demand:
    """Add up the rows of each pair. Trips with no group are divided by the groups' `shares`."""
    table = _demand_table(tables.as_pandas(demand))
    advice = " Of a matrix whose rows are origins, pass matrix.stack()"
    names = demand_columns(map(str, table.columns), len(shares) > 1, advice)
    origins, destinations = (
        _nodes(states, tables.column(table, names[end]), "the demand has")
        for end in ("origin", "destination")
    )
    counts, faults = tables.read_counts(tables.column(table, names["trips"]))
    tables.refuse([faults])
    keys, pairs = np.unique(origins * len(states) + destinations, return_inverse=True)
    if "group" in names:
        cells = tables.column(table, names["group"])
        trips = np.zeros((len(shares), len(keys)))
        np.add.at(trips, (_nodes(shares.index, cells, "the demand has", "group"), pairs), counts)
    else:
        trips = np.outer(shares, np.bincount(pairs, counts, len(keys)))
    return Demand(*np.divmod(keys, len(states)), trips)


def demand_columns(header: Iterable[str], has_groups: bool, advice: str = "") -> dict[str, str]:
    """Find a demand's columns by role. `advice` follows the error if it may be a matrix."""
    header, wanted = list(header), dict.fromkeys(DEMAND_ROLES + ("group",) * has_groups)
    names = tables.find_columns(header, wanted, optional=wanted)
    if absent := [role for role in DEMAND_ROLES if role not in names]:
        raise DataError(
            f"the demand has no column {offenders(absent)}; its columns are {offenders(header)}. "
            "It needs a row for each pair, with the origin, the destination and the trips."
            + (advice if "trips" in absent else "")
        )
    return names


def _demand_table(demand: DemandLike) -> pd.DataFrame:
    if isinstance(demand, pd.DataFrame):
        return demand.reset_index() if demand.index.nlevels > 1 else demand
    if isinstance(demand, Mapping | pd.Series):
        rows = list(demand.items())
        if all(isinstance(pair, tuple) and len(pair) == 2 for pair, _ in rows):
            rows = [(*pair, trips) for pair, trips in rows]
            return pd.DataFrame(rows, columns=["origin", "destination", "trips"], dtype=object)
    raise DataError(
        "demand must be a table with the columns origin, destination and trips, "
        "or a mapping from (origin, destination) to trips"
    )


def ordered_visits(visits: pd.DataFrame) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """The trips' ids, and each visit's trip and row in the order driven."""
    trip, time = tables.usual_names(visits, trip="trip", time="time")
    ids = tables.distinct(tables.column(visits, trip), "trip")
    owners = tables.positions(ids, visits[trip])
    is_timed = time in visits.columns and len(visits)
    ranks = tables.ranks_in_time(tables.column(visits, time)) if is_timed else np.zeros(len(visits))
    order = np.lexsort((ranks, owners))
    return ids, owners[order], order


def _nodes(known: pd.Index, labels: pd.Series, owner: str, kind: str = "state") -> np.ndarray:
    found = tables.positions(known, labels).astype(np.int64)
    if (found < 0).any():
        unknown = label_index(labels[found < 0].unique().tolist())
        raise DataError(f"{owner} {unknown_labels(known, unknown, kind)}")
    return found


def _refuse_moves(network: Network, ids: pd.Index, sources: np.ndarray, ends: np.ndarray) -> None:
    states = network.space.states
    pairs = list(dict.fromkeys(map(plain, zip(states[sources], states[ends], strict=True))))
    hint = ""
    if (sources == ends).all():
        hint = ". Drop the visits that repeat a state"
    elif (network.space.find_edges(ends, sources) >= 0).all():
        hint = ". The graph has these edges only in the other direction"
    raise DataError(
        f"no edge joins {counted(len(pairs), 'pair')} of states, {offenders(pairs)}, "
        f"in trip {offenders(ids)}{hint}"
    )
