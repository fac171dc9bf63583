"""Check and count the rows of a log inside DuckDB, which spills to disk what does not fit.

The rules for cells are those of `read_table`. Only roles and positions go into the SQL, never a
name or a cell from the file.
"""

import re
from collections.abc import Collection, Mapping
from math import ceil, isclose
from typing import Any

import pandas as pd

from graphirl.errors import DataError
from graphirl.io._cells import refuse, to_numbers, to_times
from graphirl.io._ids import NO_VALUE
from graphirl.io._rows import Source
from graphirl.io._tables import select
from graphirl.transitions.internal import ROWS_SHOWN, BadRows

_VISITS_AT_ONCE = 4_000_000
_CELLS_AT_ONCE = 1_000_000
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_NUMBER_TYPES = "U?(TINY|SMALL|BIG)INT|U?INTEGER|DOUBLE"
_TIME_TYPES = "DATE|TIMESTAMP[A-Z_ ]*"
_ISO = r"\d{4}-\d\d-\d\d[ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"
_OFFSET = r"(Z|[+-][01]\d(:[0-5]\d)?)"


class StagedLog:
    """The table `log`: a column for each role, and the file's rows that have text, in order."""

    def __init__(
        self,
        file: Source,
        names: Mapping[str, str],
        optional: Collection[str],
        decimal: str | None,
        date_order: str | None,
    ) -> None:
        self._file, self._database = file, file.database
        self._decimal, self._date_order = decimal, date_order
        numbered = [[position if name else None for position, name in enumerate(file.names)]]
        header = pd.DataFrame(numbered, columns=file.names, dtype=object)
        found = select(header, list(names.values()), optional, keep_others=False).iloc[0]
        positions = {role: found[name] for role, name in names.items() if name in found}
        self._types = [str(kind) for kind in self._database.sql("FROM cells").types]
        self._n_rows = self._stage(positions)
        self._roles = list(positions)
        self._values = {}
        for role in sorted(positions, key=positions.__getitem__):
            self._refuse(f'"{role}"', "IS NULL", names[role], "is empty")
            if role == "trip" and self._types[positions[role]] in ("VARCHAR", "DOUBLE"):
                # Such rows would join into one trip, with moves that nobody made.
                self._refuse("lower(trip::VARCHAR)", f"IN {NO_VALUE}", names[role], "names no trip")
            if role in ("count", "time"):
                self._values[role] = self._typed(role, names[role], self._types[positions[role]])

    def count_moves(self) -> pd.DataFrame:
        """Tabulate the group if there is one, source, target and count."""
        count = f"({self._values.get('count', 1)})::DOUBLE"
        if "count" in self._roles:
            self._refuse_total(count)
            self._bad_rows(f"NOT isfinite({count})").refuse("column 'count' is not a finite number")
            self._bad_rows(f"{count} < 0").refuse("column 'count' is negative")
        return self._added(
            f"SELECT {self._group} source, target, {count} AS n, rowid AS place FROM log"
        )

    def count_visits(self) -> pd.DataFrame:
        """Tabulate as `count_moves` does. A trip's last visit is a move with no target."""
        n_batches = ceil(self._n_rows / _VISITS_AT_ONCE)
        for batch in range(n_batches):
            self._database.execute(f"""
                {"INSERT INTO moves" if batch else "CREATE TABLE moves AS"}
                SELECT {self._group} source, target, count(*) AS n, min(place) AS place FROM (
                    SELECT {self._group} state AS source, rowid AS place, lead(state)
                        OVER (PARTITION BY trip ORDER BY {self._values["time"]}, rowid) AS target
                    FROM log WHERE hash(trip) % {n_batches} = {batch}
                ) GROUP BY ALL
            """)
        return self._added("FROM moves")

    @property
    def _group(self) -> str:
        return '"group",' if "group" in self._roles else ""

    def _added(self, moves: str) -> pd.DataFrame:
        return self._database.execute(f"""
            SELECT COLUMNS(* EXCLUDE (n, place))::VARCHAR, n AS count FROM (
                SELECT {self._group} source, target, fsum(n) AS n, min(place) AS place
                FROM ({moves}) GROUP BY ALL
            ) ORDER BY place
        """).df()

    def _row(self, sql: str, *parameters: object) -> tuple[Any, ...]:
        return self._database.execute(sql, parameters).fetchall()[0]

    def _stage(self, positions: Mapping[str, int]) -> int:
        names = self._file.names
        cells = [self._stripped(position) for position in range(len(names))]
        # A nameless first column is the row index that pandas and R write.
        nameless = [position for position, name in enumerate(names) if position and not name]
        columns = [f'{cells[position]} AS "{role}"' for role, position in positions.items()]
        columns += [f"{cells[position]} AS c{position}" for position in nameless]
        is_header = " AND ".join(f"coalesce({cell}::VARCHAR, '') = ?" for cell in cells)
        if any(kind != "VARCHAR" for kind in self._types):
            is_header, names = "false", []
        (n_rows,) = self._row(
            f"""CREATE TABLE log AS SELECT {", ".join(columns)}, {is_header} AS is_header
            FROM cells WHERE {" OR ".join(f"{cell} IS NOT NULL" for cell in cells)}""",
            *names,
        )
        if repeats := self._bad_rows("is_header").first:
            raise DataError(f"row {repeats[0]} repeats the header")
        for position in nameless:
            problem = "stands under no name in the header"
            self._refuse(f"c{position}", "IS NOT NULL", position + 1, problem)
        if not n_rows:
            raise DataError("there are no rows below the header")
        return n_rows

    def _stripped(self, position: int) -> str:
        if re.fullmatch(f"{_NUMBER_TYPES}|{_TIME_TYPES}", self._types[position]):
            return f"c{position}"
        text = f"(c{position}::VARCHAR)"
        # Trimming is slow, and few cells need it.
        is_bare = f"least(ascii({text}), ascii({text}[-1])) > 32 AND strlen({text}) = len({text})"
        trimmed = f"nullif(ltrim(trim({text}, '{_SPACES}'), '\ufeff'), '')"
        return f"(CASE WHEN {is_bare} THEN {text} ELSE {trimmed} END)"

    def _bad_rows(self, condition: str) -> BadRows:
        rows = f"SELECT count(*), min(rowid + 1, {ROWS_SHOWN}) FROM log WHERE {condition}"
        return BadRows(*self._row(rows))

    def _refuse(self, column: str, test: str, name: str | int, problem: str) -> None:
        number, first = self._bad_rows(f"{column} {test}")
        if number:
            row = first[0]
            cell = self._row(f"SELECT {column}::VARCHAR FROM log WHERE rowid + 1 = ?", row)
            # Only the first of the cells is shown, so it can stand in for the others.
            copies = pd.Categorical(cell).repeat(number)
            refuse(pd.Series(copies, pd.RangeIndex(row, row + number), name=name), problem)

    def _refuse_total(self, count: str) -> None:
        """A spreadsheet's row of totals would pass for a move, as heavy as all others together."""
        last, *cells = self._row(f"SELECT {count}, * FROM log WHERE rowid = ?", self._n_rows - 1)
        named = any(re.search(r"(?i)\b(totals?|sum)\b", str(cell)) for cell in cells)
        if named and isclose(2 * last, self._row(f"SELECT sum({count}) FROM log")[0]):
            raise DataError(f"row {self._n_rows} is the total of the rows above it; remove it")

    def _typed(self, role: str, name: str, kind: str) -> str:
        """Give SQL for a column's numbers or times, read by DuckDB if their spelling is plain."""
        column = f'"{role}"'
        native = f"{_NUMBER_TYPES}|{_TIME_TYPES}" if role == "time" else _NUMBER_TYPES
        if re.fullmatch(native, kind) and self._holds(f"isfinite({column})"):
            return column
        plain = {"BIGINT": r"-?\d{1,18}"}
        if self._decimal == "." or (self._decimal is None and self._file.separator != ";"):
            plain["DOUBLE"] = r"-?\d{1,15}(\.\d+)?([eE]-\d\d?)?"
        if role == "time":
            plain |= {"TIMESTAMP": _ISO, "TIMESTAMPTZ": _ISO + _OFFSET}
        for target, spelling in plain.items():
            cast = f"try_cast({column} AS {target})"
            if self._holds(
                f"regexp_full_match({column}::VARCHAR, '{spelling}') AND {cast} IS NOT NULL"
            ):
                return cast
        self._database.register(f"{role}_values", self._spellings(role, name))
        return f'(SELECT value FROM {role}_values WHERE spelling = log."{role}"::VARCHAR)'

    def _holds(self, condition: str) -> bool:
        return self._row(f"SELECT count(*) FROM (FROM log WHERE NOT ({condition}) LIMIT 1)") == (0,)

    def _spellings(self, role: str, name: str) -> pd.DataFrame:
        """Read a column in pandas: every cell of a short one, each distinct cell of a long one."""
        is_long = self._n_rows > _CELLS_AT_ONCE
        found = self._database.execute(f"""
            SELECT min(rowid) + 1 AS place, "{role}"::VARCHAR AS cell FROM log
            GROUP BY cell {"" if is_long else ", rowid"} ORDER BY place
        """).df()
        cells = found.set_index("place").cell.astype(str).rename(name)
        try:
            if role == "time":
                times = to_times(cells, self._date_order, self._decimal, self._file.separator)
                values = pd.factorize(times, sort=True)[0]
            else:
                values = to_numbers(cells, self._decimal, self._file.separator).to_numpy()
        except DataError as error:
            if not is_long:
                raise
            message = re.sub(r"(\(and [\d,]+ more) row", r"\1 distinct cell", str(error), count=1)
            raise DataError(message) from None
        return pd.DataFrame({"spelling": cells.to_numpy(), "value": values}).drop_duplicates()
