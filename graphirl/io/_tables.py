"""Read and write tables."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from graphirl.errors import DataError, FileError, ModelError, offenders, plain
from graphirl.io._cells import are_numbers, refuse, to_numbers, to_times
from graphirl.io._files import PARQUET, SPREADSHEETS, PathLike, format_suffix, replacing
from graphirl.io._rows import Rows, name_key, read_rows

_KINDS = ("text", "number", "time", "auto")
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[-+](?!\d+(\.\d+)?$)")


def read_table(
    path: PathLike,
    columns: Mapping[str, str] | None = None,
    *,
    optional: Collection[str] = (),
    others: str | None = None,
    missing: str | Collection[str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a CSV, TSV or Parquet table; text files may be gzipped.

    A title above the header and rows with no text are passed over. Every other row is either
    returned or named in an error.

    Parameters
    ----------
    path : path
    columns : mapping of name to kind, optional
        Names match the header regardless of case, spaces and underscores. The kinds are "text"
        (as written, so ``007`` and ``NA`` survive), "number", "time" (numbers such as Unix time
        stay numbers; dates become timestamps, in UTC if they have offsets) and "auto" (numbers
        if every cell is one, or else text). By default every column is read as "auto".
    optional : collection of str
        Those of `columns` that the file may lack.
    others : str, optional
        The kind of the columns that `columns` does not name. By default they are left out.
    missing : str or collection of str, optional
        Marks of a missing cell, such as "NA". If given (even as ``""``), these and empty cells
        become NaN. By default an empty cell is an error.
    decimal : {".", ","}, optional
        Needed only where a whole column leaves it open, as ``1,234`` does.
    date_order : {"dmy", "mdy"}, optional
        Needed only where a whole column leaves it open, as ``01/02/2024`` does.
    encoding : str
        The encoding of a text file.

    Returns
    -------
    DataFrame
        Rows and columns in the file's order, with the names as `columns` spells them.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "stops.csv")
    ...     _ = path.write_text("Stop;Length\\n007;1,5\\nNA;2\\n")
    ...     read_table(path, {"stop": "text", "length": "number"})
      stop  length
    0  007     1.5
    1   NA     2.0
    """
    if columns is None:
        columns, others = {}, others or "auto"
    with naming(path):
        rows = read_rows(Path(path), columns, encoding)
        table = convert(rows, columns, optional, others, missing, decimal, date_order)
    return table.reset_index(drop=True)


def convert(
    rows: Rows,
    columns: Mapping[str, str],
    optional: Collection[str] = (),
    others: str | None = None,
    missing: str | Collection[str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> pd.DataFrame:
    """Choose and type the columns as `read_table` describes. Rows are numbered from 1."""
    for kind in (*columns.values(), others or "auto"):
        _check_choice("a column's kind", kind, _KINDS)
    check_spelling(decimal, date_order)
    marks = [missing] if isinstance(missing, str) else missing

    chosen = select(_tidy(rows.cells), columns, optional, keep_others=others is not None)
    if chosen.empty:
        raise DataError("there are no rows below the header")
    table = {}
    for name, column in chosen.items():
        cells, wanted = _filled(column, marks), columns.get(name, others)
        if wanted == "time":
            cells = to_times(cells, date_order, decimal, rows.separator)
        elif wanted == "number" or (wanted == "auto" and _are_quantities(cells)):
            cells = to_numbers(cells, decimal, rows.separator)
        table[name] = cells
    return pd.DataFrame(table, index=chosen.index)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name in front of any complaint about its contents."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


def check_spelling(decimal: str | None, date_order: str | None) -> None:
    _check_choice("decimal", decimal, (".", ",", None))
    _check_choice("date_order", date_order, ("dmy", "mdy", None))


def _check_choice(name: str, choice: object, choices: tuple[str | None, ...]) -> None:
    if choice not in choices:
        raise ModelError(f"{name} must be one of {offenders(choices)}, not {choice!r}")


def _tidy(rows: pd.DataFrame) -> pd.DataFrame:
    """Strip the cells, leave out rows with no text and number the others from 1."""
    rows = rows.astype("string").apply(lambda cells: cells.str.strip().str.lstrip("\ufeff"))
    rows = rows.mask(rows.fillna("") == "").dropna(how="all")
    rows.index = pd.RangeIndex(1, len(rows) + 1)
    repeats = (rows.fillna("") == list(rows.columns)).all(axis="columns")
    if repeats.any():
        raise DataError(f"row {repeats.idxmax()} repeats the header")
    return rows


def select(
    rows: pd.DataFrame, wanted: Collection[str], optional: Collection[str], keep_others: bool
) -> pd.DataFrame:
    """Keep the columns that were asked for, under the names that they were asked by."""
    header = list(rows.columns)
    by_key = {name_key(name): name for name in wanted}
    names = {}
    for position, name in enumerate(header):
        if name in wanted:
            names[position] = name
        elif name_key(name) in by_key:
            names[position] = by_key[name_key(name)]
        elif keep_others and name:
            names[position] = name
        # A nameless first column is the row index that pandas and R write.
        elif position and not name and (cells := rows.iloc[:, position].dropna()).size:
            refuse(cells.rename(position + 1), "stands under no name in the header")
    found = pd.Index(names.values())
    if found.has_duplicates:
        raise DataError(f"more than one column is named {found[found.duplicated()][0]!r}")
    absent = [name for name in wanted if name not in found and name not in optional]
    if absent or found.empty:
        raise DataError(
            f"there is no column {offenders(absent or list(wanted))}; "
            f"the header has {offenders([name[:40] for name in header])}"
        )
    return rows.iloc[:, list(names)].set_axis(found, axis="columns")


def _filled(column: pd.Series, marks: Collection[str] | None) -> pd.Series:
    """Return the cells that are not missing."""
    empty = column.isna()
    if marks is None and empty.any():
        refuse(column[empty], "is empty")
    return column[~(empty | column.isin(marks or ()))].astype(str)


def _are_quantities(cells: pd.Series) -> bool:
    """Tell numbers from words, and from codes such as 007."""
    return are_numbers(cells) and not cells.str.match(r"0\d").any()


def write_table(table: pd.DataFrame | pd.Series, path: PathLike) -> None:
    """Write a table as UTF-8 CSV, atomically, in a form that is safe to open in a spreadsheet.

    Text that a spreadsheet would run as a formula, such as ``=A1`` or ``@home``, gets a leading
    apostrophe. Numbers keep every digit.

    Parameters
    ----------
    table : DataFrame or Series
        Its index becomes the first columns, unless it is the plain row count.
    path : path
        A name that ends in ``.tsv`` gets tabs, and one that ends in ``.gz`` is gzipped.
    """
    suffix = format_suffix(Path(path))
    if suffix in PARQUET + SPREADSHEETS:
        raise FileError(f"cannot write {path}: tables are written as CSV or TSV")
    frame = pd.DataFrame(table)
    counts_rows = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    frame = frame.set_axis([_inert(name) for name in frame.columns], axis="columns")
    frame = frame.rename_axis([_inert(name) for name in frame.index.names])
    frame = frame.reset_index(drop=counts_rows, allow_duplicates=True)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = [_inert(cell) for cell in frame.iloc[:, position]]
            frame.isetitem(position, pd.array(cells, dtype=object))
    with replacing(path) as draft:
        frame.to_csv(draft, index=False, sep="\t" if suffix == ".tsv" else ",")


def _inert(label: Any) -> Any:
    if isinstance(label, tuple):
        return str(plain(label))
    return f"'{label}" if isinstance(label, str) and _FORMULA.match(label) else label
