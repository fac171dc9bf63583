"""How often a route fit's 90% intervals hold the truth, for the figures in docs/routes.md.

Run as ``python tests/benchmarks/route_coverage.py``. Each fit has new trips and new effects.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from graphirl import routes

from support.route_worlds import grid_town, random_demand

TRUTH = pd.Series(
    {"length": 0.012, "constant": 0.3, "left_turn": 1.0, "right_turn": 0.5, "u_turn": 2.0}
)
SIDE, TRIPS = 8, 500


def errors(deviation, n_fits):
    """(fit, feature): each estimate's error, in its own standard errors."""
    town, found = grid_town(SIDE), []
    plain = routes.Model(town, TRUTH)
    for seed in range(1000, 1000 + n_fits):
        hidden = np.random.default_rng([seed, 1]).normal(0, deviation, len(town.edges))
        truth = plain.changed(costs=pd.Series(hidden, plain.edge_costs.index))
        trips = truth.sample_routes(random_demand(town, TRIPS, seed=[seed, 2]), seed=seed)
        table = routes.fit(trips, town).coefficients
        found.append((table.estimate - TRUTH) / table.standard_error)
    return pd.DataFrame(found)


if __name__ == "__main__":
    for deviation, n_fits in (0, 200), (0.3, 100):
        table = errors(deviation, n_fits)
        covered = table.abs() < 1.645
        print(f"effects of deviation {deviation}: {covered.to_numpy().mean():.3f} in all")
        rows = {"covered": covered.mean(), "mean error": table.mean(), "its spread": table.std()}
        print(pd.DataFrame(rows).T.round(3).to_string(), flush=True)
