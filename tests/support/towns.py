"""A town of bent streets, and flows on it."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import shapely

CORNER = np.array([500_000, 4_550_000])


def town(size=30):
    """Crossings 100 m apart in UTM, joined by two-way streets that each share one geometry."""
    rng, graph = np.random.default_rng(0), nx.grid_2d_graph(size, size)
    graph.graph["crs"] = "EPSG:32629"
    place = {at: CORNER + 100 * np.array(at) + rng.uniform(-5, 5, 2) for at in graph}
    for at, data in graph.nodes(data=True):
        data["x"], data["y"] = place[at].tolist()
    for number, (a, b, data) in enumerate(graph.edges(data=True)):
        line = shapely.LineString([place[a], (place[a] + place[b]) / 2 + 8, place[b]])
        data["geometry"] = line.wkt if number % 2 else line
    return graph


def along(path, trips):
    return pd.Series(dict.fromkeys(pairwise(path), float(trips)), name="trips")
