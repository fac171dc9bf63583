"""Sort and clean GPS points, counting all that is left out."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import shapely

from graphirl.errors import DataError, ModelError
from graphirl.gps._clock import check_ties, order_in_time, spread_ties
from graphirl.gps._plane import Plane, metres_apart, to_degrees
from graphirl.tables import Zone, check_trip_ids, column, refuse_rows, to_seconds, usual_names
from graphirl.transitions.internal import Visits, survey_trips

_SHORTEST_JUMP = 150.0  # metres; below this a high speed is only noise over a short time
_LONGEST_GLITCH = 3  # points
_NEAR_ZERO = 0.1  # degrees; a trip that comes this near to (0, 0) may really be there


class PointColumns(NamedTuple):
    """Where a table keeps its points, and how to read them."""

    trip: str
    time: str
    lon: str
    lat: str
    crs: Any
    tz: Zone

    def found_in(self, points: pd.DataFrame) -> Self:
        """Put usual names, such as trip_id, for default ones that the table lacks."""
        names = {"trip": self.trip, "time": self.time}
        if not hasattr(points, "geometry"):
            names |= {"lon": self.lon, "lat": self.lat}
        return self._replace(**dict(zip(names, usual_names(points, **names), strict=True)))


@dataclass(frozen=True, eq=False)
class Traces:
    """Points in order. A *piece* is a stretch of one trip with no break in it.

    `rows` are positions in the user's table, and `places` are (point, x and y).
    """

    rows: np.ndarray
    pieces: np.ndarray
    seconds: np.ndarray
    places: np.ndarray
    report: Counter[str]

    def without(self, unwanted: np.ndarray, why: str) -> Self:
        report = self.report.copy()
        report[f"left out: {why}"] += int(unwanted.sum())
        return replace(self.only(~unwanted), report=report)

    def only(self, chosen: np.ndarray) -> Self:
        arrays = {
            name: getattr(self, name)[chosen] for name in ("rows", "pieces", "seconds", "places")
        }
        return replace(self, **arrays)

    def split(self, before: np.ndarray, why: str) -> Self:
        """Start a new piece at each marked point."""
        report = self.report.copy()
        report[f"splits: {why}"] += int((before & self.continues).sum())
        return replace(self, pieces=np.cumsum(before | ~self.continues), report=report)

    @property
    def continues(self) -> np.ndarray:
        """Whether each point is in the same piece as the one before."""
        return np.diff(self.pieces, prepend=-1) == 0

    @property
    def strides(self) -> np.ndarray:
        """The distance from the point before, in a straight line; zero at the start of a piece."""
        return np.hypot(*np.diff(self.places, axis=0, prepend=self.places[:1]).T) * self.continues

    @property
    def waits(self) -> np.ndarray:
        return np.diff(self.seconds, prepend=self.seconds[:1])

    def spans(self) -> Iterator[slice]:
        starts = np.flatnonzero(~self.continues).tolist()
        return map(slice, starts, [*starts[1:], len(self.rows)])


def sorted_traces(
    points: pd.DataFrame, names: PointColumns
) -> tuple[Traces, Callable[[np.ndarray], Any]]:
    """Return the points in degrees, a piece for each trip, and the function that restores times."""
    trips, ids = pd.factorize(column(points, names.trip))
    if points.empty:
        raise DataError("the table has no points")
    seconds, restore = to_seconds(column(points, names.time, may_have_gaps=True), names.tz)
    degrees = _degrees(points, names, trips)
    check_trip_ids(ids, names.trip)
    order = order_in_time(trips, seconds)
    _check_shared_ids(points, ids, Visits(trips[order], seconds[order], order, None, order))
    check_ties(points[names.time], ids, trips, seconds, degrees)
    traces = Traces(
        order, trips[order], seconds[order], degrees[order], Counter(points=len(points))
    )
    lon, lat = np.abs(traces.places).T
    traces = traces.without(
        ~(np.isfinite(traces.seconds) & (lon <= 360) & (lat <= 90)), "no time or position"
    )
    if not len(traces.rows):
        raise DataError("no point has both a time and a position")
    return traces, restore


def cleaned(traces: Traces, plane: Plane, max_gap: float, max_speed: float) -> Traces:
    """Project to metres; drop repeats and glitches; split at jumps and long silences."""
    traces = traces.without(
        traces.continues & (traces.waits == 0) & (traces.strides == 0), "repeated"
    )
    seconds, is_timeless = spread_ties(traces.seconds, traces.continues)
    traces, timeless = replace(traces, seconds=seconds), traces.pieces[is_timeless]

    def jumps(traces: Traces) -> np.ndarray:
        # On the globe, since the plane stretches whatever lies far from its regions.
        strides = metres_apart(traces.places, np.roll(traces.places, 1, axis=0)) * traces.continues
        waits = np.where(np.isin(traces.pieces, timeless), max_gap, traces.waits)
        return strides > np.maximum(max_speed * waits, _SHORTEST_JUMP)

    # A glitch is a short run that jumps away from a longer one.
    is_jump = jumps(traces)
    starts = np.flatnonzero(is_jump | ~traces.continues)
    sizes = np.diff(starts, append=len(is_jump))
    before = np.append(0, sizes[:-1]) * is_jump[starts]
    after = np.append(sizes[1:] * is_jump[starts[1:]], 0)
    is_glitch = (sizes <= _LONGEST_GLITCH) & (np.maximum(before, after) > sizes)
    traces = traces.without(np.repeat(is_glitch, sizes), "jump")
    traces = traces.split(jumps(traces), "jump").split(traces.waits > max_gap, "long gap")
    return replace(traces, places=plane.metres(traces.places))


def _check_shared_ids(points: pd.DataFrame, ids: pd.Index, visits: Visits) -> None:
    """Refuse trips that are under way in two groups at once. Each point is a state of its own."""
    if list(points.columns).count("group") == 1:
        groups = pd.factorize(points["group"])[0][visits.states]
        survey = survey_trips(visits._replace(groups=groups), lambda n: ids[visits.trips[n]])
        if survey.ids_restart:
            raise DataError(
                f"trip {survey.examples['doubled']!r} is in two groups at the same times, so ids "
                "restart in each group; give each trip an id of its own, such as 'walk 1'"
            )


def check_positive(**options: Any) -> None:
    for name, value in options.items():
        if not isinstance(value, Real) or not float(value) > 0:
            raise ModelError(f"{name} must be a positive number, not {value!r}")


def uses_geometry(points: pd.DataFrame, names: PointColumns) -> bool:
    return names.lon not in points.columns and hasattr(points, "geometry")


def _degrees(points: pd.DataFrame, names: PointColumns, trips: np.ndarray) -> np.ndarray:
    """Each row's longitude and latitude, or NaN. A receiver with no fix reports (0, 0)."""
    coordinates, crs = _coordinates(points, names)
    if (is_zero := (coordinates == 0).all(axis=1)).any():
        sizes = np.abs(coordinates).max(axis=1)
        is_degrees = np.nanmedian(sizes[~is_zero]) <= 360 if (sizes > 0).any() else True
        is_near = ~is_zero & (sizes < _NEAR_ZERO * (1 if is_degrees else 1e5))
        coordinates[is_zero & ~np.isin(trips, trips[is_near])] = np.nan
    return to_degrees(coordinates, crs, "the points")


def _coordinates(points: pd.DataFrame, names: PointColumns) -> tuple[np.ndarray, Any]:
    if uses_geometry(points, names):
        shapes: Any = np.array(points.geometry, dtype=object)
        is_other = ~(shapely.is_geometry(shapes) | pd.isna(shapes))
        refuse_rows(pd.Series(is_other, points.index), "geometry", "is not a shapely point")
        shapes[pd.isna(shapes)] = None
        refuse_rows(
            pd.Series(shapely.get_type_id(shapes) > 0, points.index), "geometry", "is not a point"
        )
        shapes[shapely.is_empty(shapes)] = None
        coordinates = np.column_stack([shapely.get_x(shapes), shapely.get_y(shapes)])
        return coordinates, names.crs or getattr(points, "crs", None)
    axes = []
    for name in (names.lon, names.lat):
        cells = column(points, name, may_have_gaps=True)
        axes.append(pd.to_numeric(cells, errors="coerce").astype(float))
        refuse_rows(cells.notna() & axes[-1].isna(), name, "is not a number")
    return np.column_stack(axes), names.crs
