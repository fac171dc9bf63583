"""Build a graph of landmarks from the points themselves."""

from collections import Counter
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from graphirl.errors import DataError
from graphirl.gps._match_landmarks import filled_in, visits_by_piece
from graphirl.gps._plane import DEGREES, Plane
from graphirl.gps._traces import PointColumns, check_positive, cleaned, sorted_traces
from graphirl.tables import Zone

_CENTRING_ROUNDS = 5
_CLEARANCE = 0.7  # spacings; landmarks packed this tightly end up about one spacing apart


def landmark_graph(
    points: pd.DataFrame,
    spacing: float = 150,
    *,
    trip: str = "trip",
    time: str = "time",
    lon: str = "lon",
    lat: str = "lat",
    crs: Any = None,
    tz: Zone = None,
    max_gap: float = 600,
    max_speed: float = 70,
) -> nx.DiGraph:
    """Build an abstract street network: landmarks where trips go, and edges where they pass.

    Parameters
    ----------
    points
        A table of GPS points.
    spacing
        The distance between landmarks, in metres. Keep it several times the noise.
    trip, time, lon, lat, crs, tz, max_gap, max_speed
        As for `match`.

    Returns
    -------
    A DiGraph with `x` and `y` in degrees on its nodes, and `length` in metres on its edges.
    """
    check_positive(spacing=spacing, max_gap=max_gap, max_speed=max_speed)
    traces, _ = sorted_traces(points, PointColumns(trip, time, lon, lat, crs, tz).found_in(points))
    plane = Plane(traces.places)
    traces = cleaned(traces, plane, max_gap, max_speed)
    filled, _ = filled_in(traces.only(np.bincount(traces.pieces)[traces.pieces] > 1), spacing)
    edges: Counter[tuple[int, int]] = Counter()
    if len(filled.rows):
        places = _place_landmarks(filled.places, spacing)
        for states, _ in visits_by_piece(filled, KDTree(places), spacing):
            edges.update(pairwise(states))
    if not edges:
        raise DataError(
            f"no trip moves between two landmarks {spacing:g} m apart; lower the spacing"
        )
    graph = nx.DiGraph(crs=DEGREES, spacing=float(spacing))
    # Landmarks with no edge stay: without them, their points would match other landmarks.
    graph.add_nodes_from(
        (n, {"x": x, "y": y}) for n, (x, y) in enumerate(plane.degrees(places).tolist())
    )
    graph.add_edges_from(
        (a, b, {"length": float(np.hypot(*(places[a] - places[b])))}) for a, b in sorted(edges)
    )
    return graph


def _place_landmarks(places: np.ndarray, spacing: float) -> np.ndarray:
    """Take the busiest spots that keep their distance, then centre each on the points it serves."""
    squares = np.floor(places * 4 / spacing) @ [1, 1j]
    _, owners, counts = np.unique(squares, return_inverse=True, return_counts=True)
    spots = _centres(places, owners, np.ones(len(places)))
    tree, is_free, chosen = KDTree(spots), np.ones(len(spots), dtype=bool), []
    for spot in np.argsort(-counts, kind="stable").tolist():
        if is_free[spot]:
            chosen.append(spot)
            is_free[tree.query_ball_point(spots[spot], _CLEARANCE * spacing)] = False
    landmarks = spots[chosen]
    for _ in range(_CENTRING_ROUNDS):
        nearest = np.unique(KDTree(landmarks).query(spots)[1], return_inverse=True)[1]
        # The square root keeps a spot with very many points, such as a depot, from dominating.
        landmarks = _centres(spots, nearest, np.sqrt(counts))
    return landmarks


def _centres(places: np.ndarray, owners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = [np.bincount(owners, weights * axis) for axis in places.T]
    return np.column_stack(totals) / np.bincount(owners, weights)[:, None]
