"""Find the header of a CSV or Parquet file, and load its rows into a scratch DuckDB database.

DuckDB is told where the header is and which separator it uses. Left to guess, it takes every row
above the first over-long one for a title, and skips them all without a word.
"""

import csv
import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from graphirl.errors import DataError, FileError
from graphirl.io._files import PARQUET, SPREADSHEETS, cause, format_suffix, reading
from graphirl.tables import Roles, roles_present

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines
# DuckDB drops all that follows an unclosed quote. A row of our own proves that it reached the end.
_LAST_ROW = "end of the table"
_MOST_THREADS = 4  # each needs its share of the memory limit
_SETTINGS: dict[str, Any] = {
    "memory_limit": "1GB",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_DROP_LAST_ROW = "DELETE FROM cells WHERE rowid = (SELECT max(rowid) FROM cells) RETURNING c0"
_LOAD_CSV = """
    CREATE TABLE cells AS
    FROM read_csv(?, columns = ?, delim = ?, quote = '"', escape = '"', new_line = '\\n',
        auto_detect = false, header = false, null_padding = true, parallel = false,
        hive_partitioning = false)
"""


class Header(NamedTuple):
    """A line of a text file, split into column names."""

    line: int
    separator: str
    names: list[str]


def peek_header(path: Path, roles: Roles, encoding: str) -> list[str]:
    """The column names, without reading the rows. If that fails, `loaded` says why."""
    if format_suffix(path) not in PARQUET:
        failures = suppress(UnicodeError, LookupError, csv.Error, DataError)
        with failures, reading(path, "rt", encoding) as text:
            return _find_header(_top(text), roles).names
    with loaded(path, roles, encoding) as (_, header, _):
        return header


@contextmanager
def loaded(
    path: Path, roles: Roles, encoding: str
) -> Iterator[tuple["DuckDBPyConnection", list[str], str | None]]:
    """Yield a database with the rows as `cells` (c0, c1, ...), the header and any separator."""
    if format_suffix(path) in (*SPREADSHEETS, ".zip"):
        raise FileError(f"cannot read {path}: save the table as CSV, TSV or Parquet")
    with tempfile.TemporaryDirectory() as folder, _scratch_database(folder, path) as database:
        if format_suffix(path) in PARQUET:
            with reading(path):
                table = database.read_parquet(_pattern(path), hive_partitioning=False)
            table.create_view("file")
            renamed = ", ".join(f"c{position}" for position in range(len(table.columns)))
            database.execute(f"CREATE TEMP VIEW cells({renamed}) AS FROM file")
            yield database, table.columns, None
            return
        body = Path(folder, "body.csv")
        header = _split_off_header(path, body, roles, encoding)
        columns = {f"c{position}": "VARCHAR" for position in range(len(header.names))}
        database.execute(_LOAD_CSV, [_pattern(body), columns, header.separator])
        body.unlink()
        if database.execute(_DROP_LAST_ROW).fetchall() != [(_LAST_ROW,)]:
            raise DataError("a cell opens a quote that is never closed")
        yield database, header.names, header.separator


def _split_off_header(path: Path, body: Path, roles: Roles, encoding: str) -> Header:
    """Find the header, and copy the rows below it to `body` in the UTF-8 that DuckDB reads."""
    try:
        with (
            reading(path, "rt", encoding) as text,
            body.open("w", encoding="utf-8", newline="") as copy,
        ):
            header = _find_header(top := _top(text), roles)
            # Blank lines in place of the header keep the line numbers in DuckDB's errors true.
            copy.writelines(["\n"] * (header.line + 1) + top[header.line + 1 :])
            shutil.copyfileobj(text, copy)
            copy.write(f"\n{_LAST_ROW}\n")
    except (UnicodeError, LookupError, csv.Error) as error:
        raise FileError(
            f"cannot read {path}: it is not a table in {encoding} text; name its encoding with "
            "encoding= (such as --encoding cp1252 or --encoding utf-16)"
        ) from error
    return header


def _top(text: IO[str]) -> list[str]:
    return [line.lstrip("\ufeff") for line in islice(text, _HEADER_WITHIN)]


def _find_header(lines: list[str], roles: Roles) -> Header:
    """Take the first line with columns for the most roles, or else with several cells."""
    candidates = [
        Header(number, separator, [name.strip() for name in names])
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
        for names in csv.reader([line], delimiter=separator, skipinitialspace=True)
        if line.strip(_SEPARATORS + " \n")
    ]
    if not candidates:
        raise DataError("the file is empty")

    def merit(header: Header) -> tuple[int, bool, int, int]:
        names = [name for name in header.names if name]
        return len(roles_present(names, roles)), len(names) > 1, -header.line, len(names)

    return max(candidates, key=merit)


def _pattern(path: Path) -> str:
    # DuckDB takes every path for a pattern, and a relative one perhaps for a URL.
    return glob.escape(str(path.absolute()))


@contextmanager
def _scratch_database(folder: str, shown: Path) -> Iterator["DuckDBPyConnection"]:
    """Connect to a database that spills into `folder`, and put its errors in our words."""
    import duckdb

    settings = {**_SETTINGS, "threads": min(os.cpu_count() or 1, _MOST_THREADS)}
    try:
        with duckdb.connect(config={**settings, "temp_directory": folder}) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except RuntimeError as error:
        if "interrupted" in str(error):  # DuckDB's way to report Ctrl-C
            raise KeyboardInterrupt from None
        raise
    except duckdb.Error as error:
        line = re.search(r"CSV Error on Line: (\d+)", str(error))
        if line is None:
            raise FileError(f"cannot read {shown}: {cause(error)}") from error
        too_long = "Expected Number of Columns" in str(error)
        problem = "more cells than the header" if too_long else "a stray or unclosed quote"
        raise DataError(f"line {line[1]} has {problem}") from error
