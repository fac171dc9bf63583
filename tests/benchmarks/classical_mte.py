"""MoTBF variable elimination against classical MTE calculation; see docs/benchmarks.md.

PYTHONPATH=tests python tests/benchmarks/classical_mte.py [picture.png]
"""

import sys
import time
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from support.mte_networks import TARGET, Problem

EXPERIMENTS = {"1. Unsplit heads, fixed splits": False, "2. Random splits everywhere": True}
SIZES = (5, 10, 20, 40, 80)
N_NETWORKS, N_RUNS = 7, 3


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def peak_bytes(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(problem):
    """Ratios are classical over MoTBF, so above 1 the package is ahead."""
    network, (expected, largest) = problem.network(), problem.classically()
    heights = problem.by_motbf(network)
    np.testing.assert_allclose(heights, expected, rtol=1e-9)
    classical = min(seconds(problem.classically) for _ in range(N_RUNS))
    first = min(seconds(problem.by_motbf, problem.network()) for _ in range(N_RUNS))
    later = min(seconds(problem.by_motbf, network) for _ in range(N_RUNS))
    return {
        "time, first query": classical / first,
        "time, later query": classical / later,
        "memory, later query": peak_bytes(problem.classically)
        / peak_bytes(problem.by_motbf, network),
        "classical": largest,
        "MoTBF": network.plan(TARGET, problem.evidence).clique_entries,
        "difference": np.abs(heights / expected - 1).max(),
    }


def draw(results):
    figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), sharex=True, sharey="row", layout="tight")
    ratios = [column for column in results if "query" in column]
    for (top, bottom), experiment in zip(axes.T, EXPERIMENTS, strict=True):
        by_size = results.loc[experiment].groupby("variables")
        for ax, columns in ((top, ratios), (bottom, ["classical", "MoTBF"])):
            for name in columns:
                values, colour = by_size[name], f"C{results.columns.get_loc(name)}"
                ax.loglog(values.median(), "o-", color=colour, label=name)
                ax.fill_between(SIZES, values.min(), values.max(), color=colour, alpha=0.12, lw=0)
        top.axhline(1, color="grey", lw=0.8)
        top.set_title(experiment)
        bottom.set_xlabel("variables")
        bottom.set_xticks(SIZES, SIZES)
        bottom.set_xticks([], minor=True)
    for ax, label in zip(
        axes[:, 0], ["classical / MoTBF", "entries in largest table"], strict=True
    ):
        ax.set_ylabel(label)
        ax.legend(frameon=False, loc="upper left")
    return figure


def main(picture=None):
    rows = {
        (experiment, size, seed): measure(Problem(size, random_splits=random_splits, seed=seed))
        for experiment, random_splits in EXPERIMENTS.items()
        for size in SIZES
        for seed in range(N_NETWORKS)
    }
    results = pd.DataFrame(rows).T.rename_axis(["experiment", "variables", "seed"])
    print(f"largest relative difference: {results.pop('difference').max():.0e}")
    print(results.groupby(["experiment", "variables"]).median().round(2).to_string())
    if picture:
        draw(results).savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
