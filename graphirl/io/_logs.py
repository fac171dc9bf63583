"""Read a log from a table of moves or of visits."""

from collections.abc import Hashable, Iterable
from pathlib import Path

import networkx as nx
import pandas as pd

from graphirl.errors import DataError, offenders
from graphirl.io._files import PathLike
from graphirl.io._ids import id_labels
from graphirl.io._rows import name_key, opened
from graphirl.io._staging import StagedLog
from graphirl.io._tables import check_spelling, naming
from graphirl.transitions import Transitions
from graphirl.transitions.internal import warn_of_synonyms


def read_log(
    path: PathLike,
    graph: nx.Graph | None = None,
    *,
    like: Transitions | None = None,
    source: str = "source",
    target: str = "target",
    count: str | None = "count",
    trip: str = "trip",
    time: str = "time",
    state: str = "state",
    group: str | None = "group",
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str = "utf-8",
) -> Transitions:
    """Read a table of moves or, if it lacks their columns, a table of visits.

    States are integers if every id is a plain integer, and text otherwise; so are groups.
    The file may be larger than memory: only the counts are held.

    Parameters
    ----------
    path : path
    graph : networkx.Graph, optional
        The states and possible moves. An id names the state that prints as it.
    like : Transitions, optional
        A log whose state and group labels to use: the training log, when reading a test log.
    source, target, count, trip, time, state, group : str
        Column names, as in `Transitions.from_frame` and `Transitions.from_visits`. The columns
        "count" and "group" may be absent; None leaves them out.
    decimal, date_order, encoding
        As in `read_table`.
    """
    moves = {"source": source, "target": target}
    visits = {"trip": trip, "time": time, "state": state}
    check_spelling(decimal, date_order)
    with naming(path), opened(Path(path), [*moves.values(), *visits.values()], encoding) as file:
        header = file.names
        if has_moves := _has_columns(header, moves):
            names = {**moves, "group": group, "count": count}
        elif _has_columns(header, visits):
            names = {**visits, "group": group}
        else:
            raise DataError(
                f"a log needs the columns {source!r} and {target!r}, or {trip!r}, {time!r} and "
                f"{state!r}, but the header has {offenders([name[:40] for name in header])}; name "
                "yours with source= and target= (--source, --target), or trip=, time= and state="
            )
        used = {role: name for role, name in names.items() if name}
        optional = [role for role in ("group", "count") if used.get(role) == role]
        for role in optional:
            if not _has_columns(header, {role: role}):
                warn_of_synonyms([name for name in header if name not in used.values()], role)
        rows = StagedLog(file, used, optional, decimal, date_order)
        table = rows.count_moves() if has_moves else rows.count_visits()

        known_states = graph if like is None or graph is not None else like.states
        _label(table, ["source", "target"], known_states)
        if "group" in table:
            _label(table, ["group"], None if like is None else like.groups)
        # The last visit of a trip has a say in the labels, but starts no move.
        return Transitions.from_frame(table.dropna(subset="target"), graph)


def _has_columns(header: list[str], names: dict[str, str]) -> bool:
    return set(map(name_key, names.values())) <= set(map(name_key, header))


def _label(table: pd.DataFrame, columns: list[str], known: Iterable[Hashable] | None) -> None:
    """Replace the ids in these columns by labels."""
    ids = (text for name in columns for text in table[name].dropna().unique())
    labels = id_labels(ids, known)
    lookup = pd.Series(list(labels.values()), list(labels), dtype=object)
    for name in columns:
        table[name] = table[name].map(lookup)
