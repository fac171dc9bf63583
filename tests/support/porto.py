"""The Porto routes, and the measures by which a route model is judged on them."""

from itertools import pairwise

import numpy as np
import pandas as pd

from graphirl import io


def read_porto(data):
    nodes = data / "streets/porto-nodes.csv.gz"
    streets = io.read_graph(data / "streets/porto-edges.csv.gz", nodes=nodes)
    visits = pd.read_csv(data / "routes/porto.csv.gz")
    return streets, visits[visits.split == "train"], visits[visits.split == "test"]


def paths_of(visits):
    return visits.sort_values("time", kind="stable").groupby("trip").state.agg(list)


def overlap(model, streets, visits):
    """The mean share of a route's length that the model's best route covers."""
    shares = []
    for path in paths_of(visits):
        best = set(pairwise(model.best_route(path[0], path[-1])))
        lengths = [min(d["length"] for d in streets[u][v].values()) for u, v in pairwise(path)]
        shares.append(np.average([edge in best for edge in pairwise(path)], weights=lengths))
    return np.mean(shares)


def zone_losses(model, zones, visits):
    """The log-loss of the destination's zone after each share of a route's moves."""
    zones, losses = pd.Series(zones), {0.25: [], 0.5: [], 0.75: []}
    for path in paths_of(visits):
        for share, found in losses.items():
            chances = model.destinations(path[: 1 + int(share * (len(path) - 1))])
            found.append(-np.log(chances[zones.index[zones == zones[path[-1]]]].sum()))
    return {share: np.mean(found) for share, found in losses.items()}
