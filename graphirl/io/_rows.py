"""Get the cells of a CSV or Parquet file from DuckDB, as text under the file's own header.

DuckDB is told where the header is and which separator it uses. Left to guess, it takes every row
above the first over-long one for a title, and skips them all without a word.
"""

import csv
import glob
import re
import shutil
import tempfile
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from graphirl.errors import DataError, FileError
from graphirl.io._files import cause, format_suffix, reading

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines
# DuckDB drops all that follows an unclosed quote. A row of our own proves that it reached the end.
_LAST_ROW = "end of the table"
_NO_DOWNLOADS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_READ_PARQUET = "SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?, hive_partitioning = false)"
_READ_CSV = """
    FROM read_csv(?, columns = ?, delim = ?, quote = '"', escape = '"', new_line = '\\n',
        auto_detect = false, header = false, null_padding = true, parallel = false,
        hive_partitioning = false)
"""


class Header(NamedTuple):
    """A line of a text file, split into column names."""

    line: int
    separator: str
    names: list[str]


class Rows(NamedTuple):
    """Every row below the header, and the separator if the format has one."""

    cells: pd.DataFrame
    separator: str | None


def name_key(name: str) -> str:
    """Reduce a column name so that "Trip ID", "trip_id" and "tripid" are the same."""
    return re.sub(r"[\s_\ufeff]+", "", name).casefold()


def read_rows(path: Path, wanted: Collection[str], encoding: str) -> Rows:
    """Read a table whose header should hold some of the `wanted` names."""
    if format_suffix(path) in (".xlsx", ".xls", ".ods", ".zip"):
        raise FileError(f"cannot read {path}: save the table as CSV, TSV or Parquet")
    if format_suffix(path) in (".parquet", ".pq"):
        with reading(path):
            return Rows(_query(_READ_PARQUET, path, shown=path), None)
    with tempfile.TemporaryDirectory() as folder:
        body = Path(folder, "body.csv")
        header = _split_off_header(path, body, wanted, encoding)
        columns = {f"c{position}": "VARCHAR" for position in range(len(header.names))}
        rows = _query(_READ_CSV, body, columns, header.separator, shown=path)
    if rows.empty or str(rows.iat[-1, 0]) != _LAST_ROW:
        raise DataError("a cell opens a quote that is never closed")
    return Rows(rows.iloc[:-1].set_axis(header.names, axis="columns"), header.separator)


def _split_off_header(path: Path, body: Path, wanted: Collection[str], encoding: str) -> Header:
    """Find the header, and copy the rows below it to `body` in the UTF-8 that DuckDB reads."""
    try:
        with (
            reading(path, "rt", encoding) as text,
            body.open("w", encoding="utf-8", newline="") as copy,
        ):
            top = [line.lstrip("\ufeff") for line in islice(text, _HEADER_WITHIN)]
            header = _find_header(top, {name_key(name) for name in wanted})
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


def _find_header(lines: list[str], wanted: set[str]) -> Header:
    """Take the first line with the most wanted names, or else with several cells."""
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
        keys = [name_key(name) for name in header.names if name]
        return len(wanted.intersection(keys)), len(keys) > 1, -header.line, len(keys)

    return max(candidates, key=merit)


def _query(sql: str, path: Path, *parameters: object, shown: Path) -> pd.DataFrame:
    import duckdb

    try:
        with duckdb.connect(config=_NO_DOWNLOADS) as connection:
            connection.execute("SET enable_progress_bar = false")
            # DuckDB takes every path for a pattern, and a relative one perhaps for a URL.
            return connection.execute(sql, [glob.escape(str(path.absolute())), *parameters]).df()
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
