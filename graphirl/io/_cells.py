"""Turn a column of text into numbers or times.

A column is read as a whole, so one telling cell ("0,5", "31/01/2024") settles the others. Where
none does and the readings differ, the caller has to choose. Every function takes a Series of
stripped text with no missing cell, indexed by row number and named after its column.
"""

import re
from typing import NoReturn

import pandas as pd

from graphirl.errors import DataError, counted

_DATE_IN_FIGURES = r"^(?:[^\W\d]+,? +)?(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})(?!\d),?(.*)$"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?"
_ZONE = r"(?i)(?::\d\d|T\d{4,6})(?:\.\d+)? ?(?:[AP]M ?)?(?:Z|UTC|GMT|[+-]\d)"


def refuse(cells: pd.Series, problem: str) -> NoReturn:
    """Raise an error that shows the first of the offending cells."""
    more = f" (and {counted(len(cells) - 1, 'more row')})" if len(cells) > 1 else ""
    shown = "the cell" if pd.isna(cells.iloc[0]) else repr(cells.iloc[0][:60])
    raise DataError(f"column {cells.name!r}, row {cells.index[0]}{more}: {shown} {problem}")


def _spelled_with(cells: pd.Series, mark: str) -> pd.Series:
    """Tell which cells are numbers if `mark` is the decimal mark."""
    point, thousands = re.escape(mark), "," if mark == "." else "."
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '’\xa0\u202f][0-9]{{3}})+)"
    digits = f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)"
    return cells.str.fullmatch(f"[-+−]?{digits}(?:[eE][-+]?[0-9]+)?")


def number_cells(cells: pd.Series) -> pd.Series:
    """Tell which cells are numbers under one decimal mark or the other."""
    return _spelled_with(cells, ".") | _spelled_with(cells, ",")


def are_numbers(cells: pd.Series) -> bool:
    """Tell whether every cell is a number under one decimal mark or the other."""
    return bool(number_cells(cells).all())


def to_numbers(cells: pd.Series, decimal: str | None, separator: str | None = None) -> pd.Series:
    """Read numbers: integers if all are written so, or else floats."""
    if decimal is None:
        decimal = _decimal_mark(cells, separator)
    valid = _spelled_with(cells, decimal)
    if not valid.all():
        refuse(cells[~valid], f"is not a number with {decimal!r} as the decimal mark")
    bare = cells.str.replace("−", "-").str.replace(f"[^-0-9eE{decimal}]", "", regex=True)
    if bare.str.fullmatch("-?(?:[0-9]{1,18}|[1-8][0-9]{18})").all():
        return bare.astype("int64")
    return bare.str.replace(",", ".").astype("float64")


def _decimal_mark(cells: pd.Series, separator: str | None) -> str:
    # Semicolons come from places where 1.234 may well mean a thousand and more.
    marked = cells[cells.str.contains("[.,]" if separator == ";" else ",")]
    if marked.empty:
        return "."
    point, comma = _spelled_with(cells, "."), _spelled_with(cells, ",")
    if point.all() and comma.all():
        refuse(
            marked,
            "may have a decimal mark or a thousands mark; "
            "name the decimal mark with decimal= (--decimal point or --decimal comma)",
        )
    return "," if comma.sum() > point.sum() else "."


def to_times(
    cells: pd.Series, date_order: str | None, decimal: str | None, separator: str | None
) -> pd.Series:
    """Read times: numbers stay numbers, and dates become timestamps, in UTC if they have zones."""
    if are_numbers(cells.iloc[:1]):
        return to_numbers(cells, decimal, separator)
    text = _year_first(cells, date_order)
    text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    # The general parser takes "GMT+2" in the POSIX sense, as two hours west.
    text = text.str.replace(r"(?:UTC|GMT)([+-])", r"\1", regex=True)
    # It would also complete a bare time of day with today's date.
    dated = text.str.replace(_CLOCK + r"(?: ?[+-][\d:]+)?", "", regex=True)
    text = text.where(dated.str.contains(r"\d\D+\d|\d{8}"))
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if (unread := times.isna()).any():
        others = pd.to_datetime(text[unread], format="mixed", utc=True, errors="coerce")
        times = pd.concat([times[~unread], others]).sort_index()
    if times.isna().any():
        refuse(cells[times.isna()], "is not a date and time such as 2024-01-31T08:30:00+01:00")
    zoned = text.str.contains(_ZONE)
    if zoned.any() and not zoned.all():
        refuse(cells[~zoned], "has no time zone, while other rows have one")
    return times if zoned.any() else times.dt.tz_localize(None)


def _year_first(cells: pd.Series, date_order: str | None) -> pd.Series:
    """Rewrite dates such as 31/01/2024 and 1-31-24 as 2024-01-31."""
    written = cells[cells.str.match(_DATE_IN_FIGURES)]
    if written.empty:
        return cells
    first, second, year, clock = (
        part for _, part in written.str.extract(_DATE_IN_FIGURES).fillna("").items()
    )
    if date_order is None:
        day_first, month_first = ((part.astype(int) > 12).any() for part in (first, second))
        if day_first == month_first:
            refuse(
                written,
                "does not settle whether the day or the month comes first; "
                "choose with date_order= (--date-order dmy or --date-order mdy)",
            )
        date_order = "dmy" if day_first else "mdy"
    day, month = (first, second) if date_order == "dmy" else (second, first)
    if (impossible := month.astype(int) > 12).any():
        refuse(written[impossible], f"is not a date in the order {date_order}")
    years = year.astype(int)
    years = years.where(years > 99, (years + 31) % 100 + 1969)  # 69 to 99 are 19xx, as in POSIX
    iso = years.astype(str) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + clock
    return iso.reindex(cells.index).fillna(cells)
