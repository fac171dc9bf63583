"""Turn GPS points into visits to the states of a graph."""

import warnings
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from graphirl.errors import DataError, GraphIRLWarning, counted
from graphirl.gps._advice import advice
from graphirl.gps._match_landmarks import match_landmarks
from graphirl.gps._match_streets import match_streets
from graphirl.gps._network import Network
from graphirl.gps._traces import PointColumns, Traces, check_positive, cleaned, sorted_traces
from graphirl.gps._visits import carried_columns, tabulate
from graphirl.tables import Zone, as_pandas

_WORRYING_LOSS = 0.25  # of the points
_WORRYING_SPLITS = 0.1  # for each trip


def match(
    points: pd.DataFrame,
    graph: nx.Graph,
    *,
    trip: str = "trip",
    time: str = "time",
    lon: str = "lon",
    lat: str = "lat",
    crs: Any = None,
    tz: Zone = None,
    noise: float = 10,
    radius: float | None = None,
    max_gap: float = 600,
    max_speed: float = 70,
) -> pd.DataFrame:
    """Turn GPS points into visits. Within a trip, consecutive visits are joined by an edge.

    Parameters
    ----------
    points
        A table with a row for each point, in any order, or a GeoDataFrame of points.
    graph
        From `landmark_graph`, or a street graph with `x` and `y` on its nodes, in degrees or in
        its "crs". An edge's "geometry" is followed if it has one.
    trip, time, lon, lat
        Column names. Times are Unix times, timestamps or text as in `io.read_table`.
    crs
        The projection of `lon` and `lat`, such as "EPSG:32616", if they are not degrees.
    tz
        The time zone of times that name none, and of the result's timestamps.
    noise
        The standard deviation of a point's error, in metres. Street graphs only.
    radius
        Points farther than this from the network are left out. By default five times the noise,
        or one and a half times the landmarks' spacing.
    max_gap, max_speed
        A trip is split at a silence of more seconds than this, or a jump of more metres per second.

    Returns
    -------
    A row for each visit: `trip`, `time`, `state`, `source_trip` and the table's other columns,
    with a trailing `_` where a name is taken. The later pieces of a trip that was split have new
    ids in `trip`. ``attrs["report"]`` counts the points left out and the splits, by cause.

    Examples
    --------
    >>> from graphirl import gps
    >>> east = pd.DataFrame({"trip": 1, "time": range(0, 60, 5), "lat": 41.15})
    >>> east["lon"] = -8.61 + east.time * 1e-4
    >>> visits = gps.match(east, gps.landmark_graph(east, spacing=150))
    >>> len(visits), visits.attrs["report"]["points used"]
    (4, 12)
    """
    check_positive(
        noise=noise, max_gap=max_gap, max_speed=max_speed, radius=1 if radius is None else radius
    )
    points = as_pandas(points)
    names, network = PointColumns(trip, time, lon, lat, crs, tz).found_in(points), Network(graph)
    in_degrees, restore = sorted_traces(points, names)
    others = carried_columns(points, names)
    traces = cleaned(in_degrees, network.plane, max_gap, max_speed)
    if spacing := float(graph.graph.get("spacing", 0)):
        traces, walks = match_landmarks(traces, network, spacing, radius or 1.5 * spacing)
    else:
        traces, walks = match_streets(traces, network, noise, radius or 5 * noise)
    if traces.report["left out: off the network"] > len(points) / 2:
        _check_overlap(in_degrees, network, is_empty=not len(traces.rows))

    walks = [walk for walk in walks if len(walk.states) > 1]
    used = int(sum(walk.points.stop - walk.points.start for walk in walks))
    causes = {**traces.report, "left out: made no move": len(traces.rows) - used}
    report = {"points": len(points), "points used": used}
    report |= {cause: n for cause, n in sorted(causes.items()) if n and cause != "points"}
    n_trips = points[names.trip].nunique()
    if not walks:
        raise DataError(
            f"no trip moves along an edge of the graph: {report}{advice(report, spacing > 0)}"
        )
    if used < (1 - _WORRYING_LOSS) * len(points):
        message = f"many points were left out: {report}{advice(report, spacing > 0)}"
        warnings.warn(message, GraphIRLWarning, stacklevel=2)
    elif spacing and (n_cut := report.get("splits: no route", 0)) > max(
        _WORRYING_SPLITS * n_trips, 4
    ):
        message = (
            f"{counted(n_trips, 'trip')} were split {n_cut:,} times, between points with no route"
        )
        warnings.warn(
            message + advice({"splits: no route": n_cut}, True), GraphIRLWarning, stacklevel=2
        )
    visits = tabulate(walks, traces, network.states, points[names.trip], others, restore)
    visits.attrs["report"] = report | {
        "trips": n_trips,
        "trips used": visits.source_trip.nunique(),
    }
    return visits


def _check_overlap(in_degrees: Traces, network: Network, is_empty: bool) -> None:
    sample = in_degrees.places[:: 1 + len(in_degrees.rows) // 1000]
    as_given, swapped = (
        np.median(network.tree.query(np.nan_to_num(network.plane.metres(places), posinf=1e9))[0])
        for places in (sample, sample[:, ::-1])
    )
    if swapped < as_given / 10:
        raise DataError("the points lie on the graph only if longitude and latitude are swapped")
    if is_empty:
        raise DataError(
            f"no point is near the graph: most are {as_given / 1000:,.1f} km away. Check the "
            "coordinates of both, or raise radius"
        )
