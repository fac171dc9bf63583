"""Check a user's table of moves, visits or paths, and restate it as a table of moves.

The table of moves has the columns group, source, target and count, then the kept columns.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from graphirl.errors import DataError, offenders
from graphirl.states import DEFAULT_GROUP
from graphirl.transitions._checks import column, ranks_in_time, read_counts, refuse

MOVE_COLUMNS = ["group", "source", "target", "count"]


Paths = Iterable[Iterable[Hashable]]


def moves_from_frame(
    frame: pd.DataFrame, source: str, target: str, group: str | None, count: str | None
) -> pd.DataFrame:
    columns = {"source": column(frame, source), "target": column(frame, target)}
    columns["count"] = _counts(frame, count)
    return pd.DataFrame({"group": _groups(frame, group), **columns}, index=frame.index)


def moves_from_visits(
    frame: pd.DataFrame, trip: str, time: str, state: str, group: str | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Pair each visit with the next of its trip; also return the row at which each move starts."""
    trips, _ = pd.factorize(column(frame, trip))
    order = np.lexsort((ranks_in_time(column(frame, time)), trips))
    continues = trips[order[1:]] == trips[order[:-1]]
    starts, ends = order[:-1][continues], order[1:][continues]
    states = column(frame, state).array
    moves = pd.DataFrame({"group": _groups(frame, group)}, index=frame.index).iloc[starts]
    return moves.assign(source=states[starts], target=states[ends], count=1.0), starts


def moves_from_paths(paths: Mapping[Hashable, Paths] | Paths) -> pd.DataFrame:
    """List the moves along each path."""
    rows = []
    by_group: Mapping[Hashable, Paths]
    by_group = paths if isinstance(paths, Mapping) else {DEFAULT_GROUP: paths}
    for group, listed in by_group.items():
        if not isinstance(listed, Iterable):
            raise DataError(f"group {group!r} needs a list of paths, each a list; found {listed!r}")
    numbered = enumerate((group, path) for group in by_group for path in by_group[group])
    for trip, (group, path) in numbered:
        if isinstance(path, str) or not isinstance(path, Iterable):
            raise DataError(f"group {group!r} needs a list of paths, each a list; found {path!r}")
        rows += [(group, *move, 1.0, trip) for move in pairwise(path)]
    moves = pd.DataFrame(rows, columns=[*MOVE_COLUMNS, "trip"], dtype=object)
    for state in (*moves.source, *moves.target):
        if not pd.api.types.is_hashable(state):
            raise DataError(f"a state must be hashable, such as a tuple; found {state!r}")
    broken = moves[["source", "target"]].isna().any(axis=1)
    if broken.any():
        raise DataError(f"a state is missing in path {offenders(moves.trip[broken].unique())}")
    return moves.astype({"count": float, "trip": int})


def kept_columns(frame: pd.DataFrame, keep: str | Sequence[str]) -> pd.DataFrame:
    names = [keep] if isinstance(keep, str) else list(keep)
    if clash := [name for name in names if name in MOVE_COLUMNS]:
        raise DataError(f"keep= cannot name {offenders(clash)}: every log has such a column")
    return pd.DataFrame({name: column(frame, name) for name in names}, index=frame.index)


def is_given(frame: pd.DataFrame, name: str, default: str) -> bool:
    """An optional column may be absent only while it goes by its default name."""
    if name != default or name in frame.columns:
        return name != ""
    for other in frame.columns:
        if str(other).strip().lower() == default:
            raise DataError(
                f"the table has no column {default!r}, but one called {other!r}; "
                f"pass {default}={other!r} to use it or {default}=None to leave it out"
            )
    return False


def _groups(frame: pd.DataFrame, name: str | None) -> pd.Series | str:
    if name is None or not is_given(frame, name, "group"):
        return DEFAULT_GROUP
    return column(frame, name)


def _counts(frame: pd.DataFrame, name: str | None) -> pd.Series | float:
    if name is None or not is_given(frame, name, "count"):
        return 1.0
    counts, faults = read_counts(column(frame, name))
    refuse(faults)
    return counts
