"""Read a log from a table of moves or of visits."""

import re
from collections.abc import Hashable, Iterable
from math import isclose
from pathlib import Path

import networkx as nx
import pandas as pd

from graphirl.errors import DataError, offenders
from graphirl.io._files import PathLike
from graphirl.io._ids import id_labels
from graphirl.io._rows import name_key, read_rows
from graphirl.io._tables import convert, naming
from graphirl.transitions import Transitions

_KINDS = {"count": "number", "time": "time"}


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
    with naming(path):
        rows = read_rows(Path(path), [*moves.values(), *visits.values()], encoding)
        header = list(rows.cells.columns)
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
        kinds = {name: _KINDS.get(role, "text") for role, name in used.items()}
        optional = [role for role in ("group", "count") if used.get(role) == role]
        table = convert(rows, kinds, optional, decimal=decimal, date_order=date_order)
        table = pd.DataFrame({role: table[name] for role, name in used.items() if name in table})
        _refuse_total(table)

        known_states = graph if like is None or graph is not None else like.states
        _label(table, ["source", "target"] if has_moves else ["state"], known_states)
        if "group" in table:
            _label(table, ["group"], None if like is None else like.groups)
        return (Transitions.from_frame if has_moves else Transitions.from_visits)(table, graph)


def _has_columns(header: list[str], names: dict[str, str]) -> bool:
    return set(map(name_key, names.values())) <= set(map(name_key, header))


def _refuse_total(table: pd.DataFrame) -> None:
    """A spreadsheet's row of totals would pass for a move, as heavy as all others together."""
    named = any(re.search(r"(?i)\b(totals?|sum)\b", str(cell)) for cell in table.iloc[-1])
    if named and "count" in table and isclose(2 * table["count"].iloc[-1], table["count"].sum()):
        raise DataError(f"row {table.index[-1]} is the total of the rows above it; remove it")


def _label(table: pd.DataFrame, columns: list[str], known: Iterable[Hashable] | None) -> None:
    """Replace the ids in these columns by labels."""
    labels = id_labels((text for name in columns for text in table[name].unique()), known)
    lookup = pd.Series(list(labels.values()), list(labels), dtype=object)
    for name in columns:
        table[name] = table[name].map(lookup)
