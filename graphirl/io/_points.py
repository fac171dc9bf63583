"""Read a table of GPS points."""

import pandas as pd

from graphirl.io._files import PathLike
from graphirl.io._tables import read_roles
from graphirl.tables import Spelling, id_labels

_KINDS = {"time": "time", "lon": "number", "lat": "number"}


def read_points(
    path: PathLike,
    *,
    trip: str | None = None,
    time: str | None = None,
    lon: str | None = None,
    lat: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read GPS points for `gps.landmark_graph` and `gps.match`.

    Parameters
    ----------
    path : path
        A table, as for `read_table`.
    trip, time, lon, lat : str, optional
        Column names. By default these or other usual ones, such as ``trip_id``, ``timestamp``,
        ``longitude``, ``lng`` and ``x``.
    decimal, date_order, encoding
        As in `read_table`.

    Returns
    -------
    DataFrame
        The columns ``trip``, ``time``, ``lon`` and ``lat``, and the file's others. Rows are
        numbered from 1. An empty time or coordinate is NaN, for `gps.match` to report. Times with
        offsets come back in UTC, so pass ``tz=`` to whatever needs the local clock.
    """
    roles, spelling = (
        {"trip": trip, "time": time, "lon": lon, "lat": lat},
        Spelling(decimal, date_order),
    )
    points = read_roles(path, roles, _KINDS, spelling, encoding, may_have_gaps=_KINDS)
    return points.assign(trip=points["trip"].map(id_labels(points["trip"].unique())))
