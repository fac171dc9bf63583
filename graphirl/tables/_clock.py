"""Place a column of times on the clock: as seconds, or as the local time of day."""

import re
from collections.abc import Callable
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from graphirl.errors import DataError
from graphirl.tables._faults import refuse, refuse_rows
from graphirl.tables._frames import plain_column
from graphirl.tables._times import read_times

Zone = str | tzinfo | None

_LATEST_SECONDS = 1e11  # the year 5138; larger numbers count milli-, micro- or nanoseconds
_RUN_TOGETHER = {14: "%Y%m%d%H%M%S", 12: "%Y%m%d%H%M"}  # by the number of digits
_SPREADSHEET_DAYS = 32874, 73050  # 1990 to 2099
_SHORTEST_STEP = 0.01  # no device reports this often, if the unit is a second
# UTC under its other names. Africa/Accra keeps the same time, but does say where the clock is.
_UTC = re.compile(
    r"(?i)(^|/|tz)(UTC|UCT|GMT|Zulu|Universal|Greenwich)([-+]?0+(:00)?)?\W*$|Offset\(0\)"
)
_LAST_TIMESTAMP = 9e9  # seconds; the year 2255


def to_seconds(column: pd.Series, tz: Zone) -> tuple[np.ndarray, Callable[[np.ndarray], Any]]:
    """Return seconds, NaN where missing, and a function that puts seconds back in the same form."""
    times = _parsed(column)
    if times.dtype.kind != "M":
        unit = _ticks_per_second(times)
        return times.to_numpy() / unit, lambda seconds: seconds * unit
    zone = _zone(tz)
    if zone is not None:
        times = _localised(times, zone) if times.dt.tz is None else times.dt.tz_convert(zone)
    seconds = (times - pd.Timestamp(0, tz=times.dt.tz and "UTC")).dt.total_seconds().to_numpy()

    def restore(seconds: np.ndarray) -> pd.DatetimeIndex:
        stamps = pd.to_datetime(np.round(seconds * 1e3).astype(np.int64), unit="ms", utc=True)
        return stamps.tz_convert(times.dt.tz)

    return seconds, restore


def local_times(column: pd.Series, tz: Zone) -> pd.Series:
    """What the local clock showed, as timestamps with no zone."""
    times, zone = _parsed(column), _zone(tz)
    refuse_rows(times.isna(), column.name, "is empty")
    if times.dtype.kind != "M":
        seconds = times / _ticks_per_second(times)
        refuse_rows(seconds.abs() > _LAST_TIMESTAMP, column.name, "is no Unix time")
        times = pd.to_datetime(seconds, unit="s", utc=True)
    if times.dt.tz is None:
        return times
    if zone is None and _UTC.search(str(times.dt.tz)):
        raise DataError(
            f"column {column.name!r} does not say what the local clock showed; pass a time zone, "
            "such as tz='America/Chicago' or tz='UTC'"
        )
    return (times if zone is None else times.dt.tz_convert(zone)).dt.tz_localize(None)


def _parsed(column: pd.Series) -> pd.Series:
    """Floats or timestamps, with gaps where cells are empty."""
    if (column := plain_column(column)).dtype.kind == "M":
        return column
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    if column.dtype.kind not in "iuf":
        rows = np.flatnonzero(column.notna())
        times, faults = read_times(column.iloc[rows].astype(object).astype(str))
        refuse([faults])
        column = times.set_axis(rows).reindex(range(len(column))).set_axis(column.index)
        if column.dtype.kind == "M":
            return column
    numbers = column.astype(float)
    refuse_rows(np.isinf(numbers), column.name, "is not a number")
    return _from_numbers(numbers)


def _from_numbers(numbers: pd.Series) -> pd.Series:
    """Tell Unix times from the other ways to write a time as one number."""
    given = numbers.dropna()
    for digits, spelling in _RUN_TOGETHER.items():
        if len(given) and (given // 10 ** (digits - 4)).between(1990, 2099).all():
            text = numbers.map("{:.0f}".format, na_action="ignore")
            times = pd.to_datetime(text, format=spelling, errors="coerce")
            if times.count() == len(given):
                return times
    steps = given.diff().abs()
    if given.between(*_SPREADSHEET_DAYS).all() and steps[steps > 0].median() < _SHORTEST_STEP:
        raise DataError(
            f"column {numbers.name!r} holds a spreadsheet's day numbers, such as "
            f"{given.iloc[0]:.4f}; format those cells as dates with times, and save them again"
        )
    return numbers


def _ticks_per_second(numbers: pd.Series) -> float:
    typical, unit = numbers.abs().median(), 1.0
    while typical / unit > _LATEST_SECONDS:
        unit *= 1000
    return unit


def _zone(tz: Zone) -> tzinfo | None:
    try:
        return ZoneInfo(tz) if isinstance(tz, str) else tz
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise DataError(f"unknown time zone {tz!r}; use a name such as 'Europe/Lisbon'") from None


def _localised(times: pd.Series, zone: tzinfo) -> pd.Series:
    stamps = times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    refuse_rows(
        times.notna() & stamps.isna(),
        times.name,
        f"needs UTC offsets: daylight saving in {zone} repeats or skips the time",
    )
    return stamps
