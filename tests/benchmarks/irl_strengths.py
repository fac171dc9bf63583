"""How much better any choice of the three prior strengths could do, on thin logs of a 10 × 10 grid.

The *best* strengths are searched for with the true policy in hand, which no estimator has.
Run from the repository's root: python tests/benchmarks/irl_strengths.py
"""

from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import optimize

from graphirl import irl, lmdp
from graphirl.irl._laplace import mode
from graphirl.irl._laplace.objective import Strengths

SEEDS, MOVES = range(8), 5


def make_truth(costs, unevenness, seed):
    world, rng = lmdp.grid_world(10, unevenness=unevenness, seed=seed), np.random.default_rng(seed)
    if costs == "Gaussian":
        for _, data in world.nodes(data=True):
            data["cost"] = {group: rng.normal(0, 0.3) for group in data["cost"]}
    return lmdp.solve(world)


def fit_with(log, log_strengths):
    strengths = Strengths(*np.exp(np.minimum(log_strengths, 12)).tolist())
    with patch.multiple(mode, FIRST_STRENGTHS=strengths, StrengthSearch=lambda *_: None):
        return irl.fit(log, tol=1e-5)


def measure(costs, unevenness, seed):
    truth = make_truth(costs, unevenness, seed)
    log, policy = lmdp.sample_moves(truth, MOVES, seed=seed), truth.policy

    def loss(fit):
        return (policy * np.log(policy / fit.policy)).sum().sum() / truth.values.size

    def coverage(fit):
        low, high = fit.interval("policy", level=0.9)
        return ((low <= policy) & (policy <= high)).mean(axis=None)

    chosen = irl.fit(log)
    start = np.log(list(chosen.hyperparameters.values()))
    options = {"maxfev": 40, "initial_simplex": [start, *(start + np.diag([0.7, 0.7, 2.0]))]}
    search = optimize.minimize(
        lambda at: loss(fit_with(log, at)), start, method="Nelder-Mead", options=options
    )
    best = fit_with(log, search.x)
    return {
        "costs": costs,
        "unevenness": unevenness,
        "loss": loss(chosen),
        "best loss": loss(best),
        "coverage": coverage(chosen),
        "coverage at best": coverage(best),
        "best / chosen cost strength": np.exp(search.x[0] - start[0]),
    }


if __name__ == "__main__":
    rows = [measure(c, u, seed) for c in ("goal", "Gaussian") for u in (0, 1) for seed in SEEDS]
    print(pd.DataFrame(rows).groupby(["costs", "unevenness"]).mean().round(4).to_string())
