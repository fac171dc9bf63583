"""Find the bad cells of a column, in a form that adds up over the partitions of a table."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from graphirl.errors import DataError, counted, offenders

ROWS_SHOWN = 5
ISO_OFFSET = r"\d\d:\d\d.*(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"


class BadRows(NamedTuple):
    """How many rows fail a check, and the labels of the first few."""

    number: int
    first: list[Any]

    @classmethod
    def where(cls, is_wrong: pd.Series) -> Self:
        rows = is_wrong.index[is_wrong.to_numpy(bool)]
        return cls(len(rows), list(rows[:ROWS_SHOWN]))

    def refuse(self, complaint: str) -> None:
        if self.number:
            hidden = self.number - ROWS_SHOWN
            shown = offenders(self.first[:ROWS_SHOWN])
            more = f" and {hidden:,} more" if hidden > 0 else ""
            raise DataError(f"{complaint} in {counted(self.number, 'row')}: {shown}{more}")


# The rows that each complaint applies to. The first complaint that has any is the one to make.
Faults = dict[str, BadRows]


def merged(parts: Sequence[Faults]) -> Faults:
    total: Faults = {}
    for faults in parts:
        for complaint, rows in faults.items():
            number, first = total.get(complaint, (0, []))
            total[complaint] = BadRows(number + rows.number, (first + rows.first)[:ROWS_SHOWN])
    return total


def refuse(faults: Faults) -> None:
    for complaint, rows in faults.items():
        rows.refuse(complaint)


def refuse_rows(is_wrong: pd.Series, complaint: str) -> None:
    BadRows.where(is_wrong).refuse(complaint)


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return a column that has to be there once, with no empty cell."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"expected a pandas or Dask DataFrame, not {type(frame).__name__}")
    if (found := list(frame.columns).count(name)) != 1:
        raise DataError(
            f"the table has {'more than one' if found else 'no'} column {name!r}; "
            f"its columns are {', '.join(map(repr, frame.columns))}"
        )
    refuse(gaps(frame[name]))
    return frame[name]


def gaps(cells: pd.Series) -> Faults:
    return {f"column {cells.name!r} is empty": BadRows.where(cells.isna())}


def read_counts(cells: pd.Series) -> tuple[pd.Series, Faults]:
    counts = pd.to_numeric(cells, errors="coerce").astype(float)
    return counts, {
        f"column {cells.name!r} is not a finite number": BadRows.where(~np.isfinite(counts)),
        f"column {cells.name!r} is negative": BadRows.where(counts < 0),
    }


class TimeSurvey(NamedTuple):
    """What some rows of a time column hold; how to read it depends on all of them."""

    kinds: set[Hashable]
    as_dates: Faults
    without_offset: Faults
    has_offset: bool = False


def survey_times(times: pd.Series) -> TimeSurvey:
    times = uncategorised(times.dropna(), keep_order=True)
    if times.empty:
        return TimeSurvey(set(), {}, {})
    if isinstance(times.dtype, pd.CategoricalDtype):
        return TimeSurvey({tuple(times.cat.categories)}, {}, {})
    if (kind := pd.api.types.infer_dtype(times)) != "string":
        return TimeSurvey({"mixed" if kind in ("mixed", "mixed-integer") else "sortable"}, {}, {})
    name = f"column {times.name!r}"
    is_number = pd.to_numeric(times, errors="coerce").notna().all()
    is_date, has_offset = _dates(times).notna(), times.str.contains(ISO_OFFSET)
    return TimeSurvey(
        {"numerals" if is_number else "dates"},
        {f"{name} is no number, timestamp or ISO 8601 time": BadRows.where(~is_date)},
        {f"{name} has UTC offsets, but none": BadRows.where(~has_offset)},
        bool(has_offset.any()),
    )


def time_kind(name: Hashable, surveys: Sequence[TimeSurvey]) -> Hashable:
    """Accept numbers, timestamps or ISO 8601 text; other text would sort in the wrong order."""
    kinds = {kind for survey in surveys for kind in survey.kinds}
    if "dates" in kinds:
        kinds.discard("numerals")
    if len(kinds) > 1 or "mixed" in kinds:
        raise DataError(f"column {name!r} mixes types; give numbers or timestamps")
    if "dates" in kinds:
        refuse(merged([survey.as_dates for survey in surveys]))
        if any(survey.has_offset for survey in surveys):
            refuse(merged([survey.without_offset for survey in surveys]))
    return next(iter(kinds), "sortable")


def sortable_times(times: pd.Series, kind: Hashable) -> pd.Series:
    times = uncategorised(times, keep_order=True)
    if isinstance(times.dtype, pd.CategoricalDtype):
        return times.cat.codes
    if kind == "numerals":
        return pd.to_numeric(times)
    return _dates(times) if kind == "dates" else times


def ranks_in_time(times: pd.Series) -> np.ndarray:
    kind = time_kind(times.name, [survey_times(times)])
    return pd.factorize(sortable_times(times, kind), sort=True)[0]


def uncategorised(cells: pd.Series, *, keep_order: bool = False) -> pd.Series:
    if not isinstance(cells.dtype, pd.CategoricalDtype) or (keep_order and cells.cat.ordered):
        return cells
    return cells.astype(cells.cat.categories.dtype)


def _dates(text: pd.Series) -> pd.Series:
    return pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
