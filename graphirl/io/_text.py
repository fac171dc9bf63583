"""Give any table but Parquet as lines of text with a header, so that one set of rules reads all."""

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd

from graphirl.errors import DataError, FileError, offenders
from graphirl.io._files import SPREADSHEETS, cause, format_suffix, reading
from graphirl.io._header import HEADER_WITHIN, SEPARATORS, Header, find_header, given_header
from graphirl.io._layers import is_map, point_table
from graphirl.tables import Roles, roles_present

_TEXT = ("", ".csv", ".tsv", ".tab", ".txt", ".dat")
_MARKUP = re.compile(r'\s*(?:<[?!]\w|<\w+[^>]*(?:=|>\s*<)|\{\s*"|\[\s*[\[{])')


class Source(NamedTuple):
    """What the user said of a file: its encoding, its columns if it has no header, its sheet."""

    encoding: str = "utf-8"
    names: Sequence[str] | None = None
    sheet: str | None = None


class Text(NamedTuple):
    """The first lines of a table, the header among them, and the rest still to be read."""

    top: list[str]
    header: Header
    rest: IO[str]


@contextmanager
def opened(path: Path, roles: Roles, source: Source, decimal: str | None = None) -> Iterator[Text]:
    """Open a table. The numbers of a workbook or a map are written with the `decimal` mark."""
    suffix = format_suffix(path)
    if suffix in SPREADSHEETS:
        yield _chosen_sheet(path, roles, source, decimal or ".")
    elif is_map(path):
        cells = point_table(path, source.sheet).to_csv(
            index=False, lineterminator="\n", decimal=decimal or "."
        )
        yield _text(StringIO(cells), roles, source, ",")
    elif source.sheet is not None:
        raise DataError("only a workbook has sheets, and only a map has layers")
    else:
        try:
            with reading(path, "rt", source.encoding) as stream:
                text = _text(stream, roles, source, SEPARATORS)
                start = "".join(text.top)
                if _MARKUP.match(start) or (suffix not in _TEXT and "\0" in start):
                    raise unsupported(path)
                yield text
        except (UnicodeError, LookupError, csv.Error) as error:
            advice = (
                "name its encoding with encoding= (such as --encoding cp1252 or --encoding utf-16)"
            )
            if suffix not in _TEXT:
                raise FileError(f"{unsupported(path)}. If it is a text table, {advice}") from error
            raise FileError(
                f"cannot read {path}: it is not a table in {source.encoding} text; {advice}"
            ) from error


def unsupported(path: Path) -> FileError:
    suffix = format_suffix(path)
    return FileError(
        f"cannot read {path}: {'this' if suffix in _TEXT else suffix} is an unsupported format; "
        "save the table as CSV, TSV or Parquet, or as an Excel workbook"
    )


def _text(stream: IO[str], roles: Roles, source: Source, separators: str) -> Text:
    top = [line.lstrip("\ufeff") for line in islice(stream, HEADER_WITHIN)]
    if source.names is None:
        return Text(top, find_header(top, roles, separators), stream)
    return Text(top, given_header(top, source.names, separators), stream)


def _chosen_sheet(path: Path, roles: Roles, source: Source, decimal: str) -> Text:
    """Take the sheet that is named, or else the only one that has the most roles."""
    sheets = {name: cells for name, cells in _sheets(path).items() if not cells.empty}
    if not sheets:
        raise DataError("the file is empty")
    texts = {
        name: _text(_as_csv(cells, decimal), roles, source, ",")
        for name, cells in sheets.items()
        if source.sheet in (None, name)
    }
    merits = {name: len(roles_present(text.header.names, roles)) for name, text in texts.items()}
    best = [name for name in merits if merits[name] == max(merits.values())]
    if len(best) != 1:
        raise DataError(f"name one of the sheets {offenders(list(sheets))} with sheet= (--sheet)")
    return texts[best[0]]


def _sheets(path: Path) -> dict[str, pd.DataFrame]:
    with reading(path) as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and other things that hold no data
        try:
            return pd.read_excel(stream, None, header=None, dtype=object, na_filter=False)
        except ImportError as error:
            raise FileError(
                f"reading {path} needs a further package: pip install 'graphirl[spreadsheets]'"
            ) from error
        except Exception as error:  # each kind of workbook has a reader with errors of its own
            raise FileError(f"cannot read {path} as a workbook: {cause(error)}") from error


def _as_csv(sheet: pd.DataFrame, decimal: str) -> StringIO:
    def spelled(cell: Any) -> str:
        if isinstance(cell, float):  # pandas gives NaN for an error such as #DIV/0!
            return repr(cell).replace(".", decimal) if cell == cell else ""
        return " ".join(str(cell).splitlines())

    return StringIO(sheet.map(spelled).to_csv(index=False, header=False, lineterminator="\n"))
