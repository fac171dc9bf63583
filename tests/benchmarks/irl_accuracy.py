"""Excess test loss, goals found and interval coverage on the 10 × 10 grid.

Run from the repository's root: python tests/benchmarks/irl_accuracy.py
"""

import numpy as np
import pandas as pd

from graphirl import irl, lmdp

SEEDS = range(100, 110)


def measure(unevenness, per_state, seed):
    truth = lmdp.solve(lmdp.grid_world(10, unevenness=unevenness, seed=seed))
    log = lmdp.sample_moves(truth, per_state, seed=seed)
    fits = {method: irl.fit(log, method=method) for method in ("counts", "vb", "laplace")}
    low, high = fits["laplace"].interval("policy", level=0.9)
    return {
        "unevenness": unevenness,
        "moves": per_state,
        **{
            method: (truth.policy * np.log(truth.policy / fit.policy)).sum().sum() / 400
            for method, fit in fits.items()
        },
        "goals found": (fits["laplace"].costs.idxmin() == truth.costs.idxmin()).mean(),
        "coverage": ((low <= truth.policy) & (truth.policy <= high)).mean(axis=None),
    }


if __name__ == "__main__":
    rows = [measure(u, n, seed) for u in (0, 1) for n in (5, 20, 200) for seed in SEEDS]
    print(pd.DataFrame(rows).groupby(["unevenness", "moves"]).mean().round(3))
