"""A flat map in metres around the data, on which all distances are taken."""

from typing import Any

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError

from graphirl.errors import DataError

DEGREES = "EPSG:4326"


class Plane:
    """The azimuthal equidistant projection about the middle of some points in degrees."""

    def __init__(self, degrees: np.ndarray) -> None:
        # Centre on a point of the data: across the date line, the median can be far from all.
        lon, lat = degrees[np.abs(degrees - np.median(degrees, axis=0)).sum(axis=1).argmin()]
        flat = CRS(proj="aeqd", lon_0=float(lon), lat_0=float(lat), datum="WGS84")
        self._transformer = Transformer.from_crs(DEGREES, flat, always_xy=True)

    def metres(self, degrees: np.ndarray) -> np.ndarray:
        return _apply(self._transformer, degrees)

    def degrees(self, metres: np.ndarray) -> np.ndarray:
        return _apply(self._transformer, metres, direction="INVERSE")


def to_degrees(coordinates: np.ndarray, crs: Any, what: str) -> np.ndarray:
    """Convert (point, x and y) coordinates; with no `crs` they have to be degrees already."""
    if crs is not None:
        try:
            coordinates = _apply(Transformer.from_crs(crs, DEGREES, always_xy=True), coordinates)
        except CRSError:
            raise DataError(f"unknown crs {crs!r}; use a code such as 'EPSG:32616'") from None
    if len(known := np.abs(coordinates[~np.isnan(coordinates).any(axis=1)])):
        lon, lat = np.median(known, axis=0)
        if lon <= 90 < lat <= 180:
            raise DataError(
                f"{what} have latitudes beyond 90°: longitude and latitude look swapped"
            )
        if lon > 360 or lat > 90:
            raise DataError(
                f"{what} are not degrees; say which projection they are in, as crs 'EPSG:…'"
            )
    return coordinates


def _apply(transformer: Transformer, points: np.ndarray, **options: Any) -> np.ndarray:
    # pyproj takes an array of one element for a number, so never give it just one point.
    padded = np.vstack([points, points[:1]])
    return np.column_stack(transformer.transform(*padded.T, **options))[: len(points)]
