"""How far posteriors on random linear Gaussian networks lie from the exact ones.

Run from the repository's root: python tests/benchmarks/gaussian_accuracy.py
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from graphirl import bn

from support.networks import gaussian_posterior, random_gaussian_network

NETWORKS, QUERIES = 6, 10


def errors(width, seed):
    """For each query, each posterior's worse error of mean and deviation, in exact deviations."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(30, 51))
    graph, covariance = random_gaussian_network(size, width, seed)
    net = bn.HybridNetwork(graph)
    for _ in range(QUERIES):
        truth = rng.multivariate_normal(np.zeros(size), covariance)
        evidence = {int(v): truth[v] for v in rng.choice(size, size // 3, replace=False)}
        means, deviations = gaussian_posterior(covariance, evidence)
        yield [
            max(abs(found.mean() - means[v]), abs(found.std() - deviations[v])) / deviations[v]
            for v, found in net.marginals(evidence).items()
        ]


if __name__ == "__main__":
    for width in (1, 2, 3):
        queries = [query for seed in range(100, 100 + NETWORKS) for query in errors(width, seed)]
        every, worst = np.concatenate(queries), np.array([max(query) for query in queries])
        print(
            f"treewidth {width}: median {np.median(every):.2%}, worst {every.max():.1%}; "
            f"over 5% in {(every > 0.05).sum()} of {len(every)} posteriors, "
            f"{(worst > 0.05).sum()} of {len(worst)} queries",
            flush=True,
        )
