"""Take another library's table, or one backed by Arrow, as a plain pandas DataFrame."""

from typing import Any

import numpy as np
import pandas as pd

from graphirl.errors import DataError

_EXACT_IN_FLOATS = 2**53


def as_pandas(frame: Any) -> Any:
    """Convert a polars or Arrow table, and any Arrow columns. Anything else is left as it is."""
    library = type(frame).__module__.partition(".")[0]
    if library == "polars" and hasattr(frame, "collect"):
        frame = frame.collect()
    if library in ("polars", "pyarrow") and hasattr(frame, "columns"):
        try:
            table = frame.to_arrow() if library == "polars" else frame
        except ImportError as error:
            raise DataError("reading a polars table needs pyarrow; install it") from error
        columns = dict(enumerate(map(_from_arrow, table.columns)))
        return pd.DataFrame(columns).set_axis(table.column_names, axis="columns")
    if not isinstance(frame, pd.DataFrame):
        return frame
    backed = [n for n, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.ArrowDtype)]
    frame = frame.copy(deep=False) if backed else frame
    for position in backed:
        frame.isetitem(position, plain_column(frame.iloc[:, position]))
    return frame


def plain_column(cells: pd.Series) -> pd.Series:
    if not isinstance(cells.dtype, pd.ArrowDtype):
        return cells
    return _from_arrow(cells.array.__arrow_array__()).set_axis(cells.index).rename(cells.name)


def _from_arrow(cells: Any) -> pd.Series:
    """Give an Arrow column the type that pandas' own readers would, without merging long ids."""
    from pyarrow import types

    if types.is_decimal(cells.type):
        return cells.cast("int64" if cells.type.scale == 0 else "float64").to_pandas()
    if types.is_nested(cells.type):  # labels such as (row, column) have to be hashable
        rows = [tuple(cell) if isinstance(cell, list) else cell for cell in cells.to_pylist()]
        return pd.Series(rows, dtype=object)
    column = cells.to_pandas()
    has_gaps = types.is_integer(cells.type) and cells.null_count
    if has_gaps and np.abs(column).max() >= _EXACT_IN_FLOATS:
        return pd.Series(cells.to_pylist(), dtype=object)
    return column
