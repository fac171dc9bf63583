"""Count the staged rows of a log in bounded memory.

DuckDB sorts, adds up and spills to disk. Counts are checked and visits paired by the functions
that serve a DataFrame, a slice at a time.
"""

from collections.abc import Iterator, Mapping
from math import ceil

import numpy as np
import pandas as pd

from graphirl import tables
from graphirl.errors import DataError
from graphirl.io._table_file import TableFile
from graphirl.transitions.internal import pair_visits

_VISITS_AT_ONCE = 4_000_000  # sorted by DuckDB
_CELLS_AT_ONCE = 1_000_000  # held by pandas

Found = Mapping[str, str]  # the header's name for each role

# Spellings that leave nothing open, so that DuckDB's own cast can read a whole column of them.
_ISO = r"\d{4}-\d\d-\d\d[ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"
_PLAIN = {
    "BIGINT": r"-?\d{1,18}",
    "DOUBLE": r"-?\d{1,15}(\.\d+)?([eE]-\d\d?)?",
    "TIMESTAMP": _ISO,
    "TIMESTAMPTZ": _ISO + r"(Z|[+-][01]\d(:[0-5]\d)?)",
}


def count_moves(file: TableFile, names: Found) -> pd.DataFrame:
    """Tabulate the group if there is one, source, target and count. Ids are text."""
    count = f"({_values(file, names['count'], 'number')})::DOUBLE" if "count" in names else "1"
    columns = _renamed(file, names, "group", "source", "target")
    file.database.execute(
        f"CREATE VIEW moves AS SELECT {columns}, {count} AS count, rowid AS place FROM staged"
    )
    if "count" in names:
        parts = _slices(file, f"{count} AS count FROM staged", file.n_rows)
        tables.refuse(tables.read_counts(part["count"].rename(names["count"]))[1] for part in parts)
        *ids, last, _ = file.row("FROM moves WHERE place = ?", file.n_rows - 1)
        if tables.is_total(last, file.row("SELECT sum(count) FROM moves")[0] - last, ids):
            raise DataError(f"row {file.n_rows} is the total of the rows above it; remove it")
    return _added(file)


def count_visits(file: TableFile, names: Found) -> pd.DataFrame:
    """Tabulate as `count_moves` does."""
    trip, time = file.sql(names["trip"]), _values(file, names["time"], "time")
    if file.type_of(names["trip"]) == "VARCHAR":
        # Such rows would join into one trip, with moves that nobody made.
        rows = file.bad_rows(f"lower({trip})", f"IN {tables.NO_VALUE}")
        rows.refuse(names["trip"], "names no trip")
    group = "group" if "group" in names else None
    keys = ["group", "source", "target"] if group else ["source", "target"]
    columns = ", ".join(f'"{key}" VARCHAR' for key in keys)
    file.database.execute(f"CREATE TABLE moves ({columns}, count DOUBLE, place BIGINT)")
    n_batches = ceil(file.n_rows / _VISITS_AT_ONCE)
    for batch in range(n_batches):
        (n_visits,) = file.row(f"""
            CREATE OR REPLACE TABLE visits AS
            SELECT {_renamed(file, names, "group", "trip", "state")}, rowid AS place
            FROM staged WHERE hash({trip}) % {n_batches} = {batch} ORDER BY trip, {time}, place
        """)
        # Slices share a visit, so that the move from one to the next is made.
        for visits in _slices(file, "* FROM visits", n_visits, overlap=1):
            trips, order = pd.factorize(visits["trip"])[0], np.arange(len(visits))
            moves, starts = pair_visits(visits, trips, order, "state", group)
            moves = moves.assign(place=visits["place"].to_numpy()[starts])
            sums = moves.groupby(keys, sort=False).agg({"count": "sum", "place": "min"})
            file.database.from_df(sums.reset_index()).insert_into("moves")
    return _added(file)


def distinct_ids(file: TableFile, name: str) -> list[str]:
    ids = f"SELECT {file.sql(name)}::VARCHAR AS id FROM staged GROUP BY {file.sql(name)}"
    return file.database.execute(f"{ids} ORDER BY min(rowid)").df()["id"].tolist()


def _renamed(file: TableFile, names: Found, *roles: str) -> str:
    return ", ".join(f'{file.sql(names[role])} AS "{role}"' for role in roles if role in names)


def _slices(file: TableFile, query: str, n_rows: int, overlap: int = 0) -> Iterator[pd.DataFrame]:
    """Fetch a table a slice at a time, with its rows numbered from 1."""
    for start in range(0, n_rows, _CELLS_AT_ONCE):
        rows = f"rowid >= {start} AND rowid < {start + _CELLS_AT_ONCE + overlap}"
        part = file.database.execute(f"SELECT {query} WHERE {rows}").df()
        yield part.set_axis(part.index + start + 1)


def _added(file: TableFile) -> pd.DataFrame:
    return file.database.execute("""
        SELECT COLUMNS(* EXCLUDE (count, place))::VARCHAR, count FROM (
            SELECT * EXCLUDE (count, place), fsum(count) AS count, min(place) AS place
            FROM moves GROUP BY ALL
        ) ORDER BY place
    """).df()


def _values(file: TableFile, name: str, kind: str) -> str:
    """Give SQL for a column's numbers, or for values that sort as its times do."""
    column = file.sql(name)
    if file.is_typed(name, kind):
        return column
    targets = ["BIGINT"] if "." in file.spelling_of(name).doubtful_marks else ["BIGINT", "DOUBLE"]
    for target in targets + (["TIMESTAMP", "TIMESTAMPTZ"] if kind == "time" else []):
        cast = f"try_cast({column}::VARCHAR AS {target})"
        is_plain = f"regexp_full_match({column}::VARCHAR, '{_PLAIN[target]}')"
        if file.holds(f"{is_plain} AND {cast} IS NOT NULL"):
            return cast
    # pandas reads every cell of a short column, and each distinct cell of a long one.
    is_long = file.n_rows > _CELLS_AT_ONCE
    found = file.database.execute(f"""
        SELECT min(rowid) + 1 AS place, {column}::VARCHAR AS cell FROM staged
        GROUP BY cell {"" if is_long else ", rowid"} ORDER BY place
    """).df()
    cells = found.set_index("place")["cell"].astype(str).rename(name)
    values = file.convert(cells, kind, "distinct cell" if is_long else "row")
    numbers = pd.factorize(values, sort=True)[0] if kind == "time" else values.to_numpy()
    lookup = pd.DataFrame({"cell": cells.to_numpy(), "value": numbers}).drop_duplicates()
    file.database.register("lookup", lookup)
    return f"(SELECT value FROM lookup WHERE cell = staged.{column}::VARCHAR)"
