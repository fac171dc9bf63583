"""Oracles by brute force: every variable on a grid of Gauss nodes, and one dense product."""

from itertools import pairwise

import networkx as nx
import numpy as np
from scipy.interpolate import BSpline

from graphirl import bn, motbf


def grid(splits, per_cell=8):
    nodes, weights = np.polynomial.legendre.leggauss(per_cell)
    cells = list(pairwise(np.unique(splits)))
    points = [(low + high) / 2 + (high - low) / 2 * nodes for low, high in cells]
    return np.concatenate(points), np.concatenate(
        [(high - low) / 2 * weights for low, high in cells]
    )


def random_splits(rng, domain):
    return np.array([domain[0], *np.sort(rng.uniform(*domain, rng.integers(3))), domain[1]])


def random_head(rng, domain, shape, x):
    """Random positive densities: for the product as (basis, raw coefficients), and values at x."""
    kind = rng.choice(["spline", "mop", "mte"])
    if kind == "spline":
        knots = random_splits(rng, domain)
        raw = rng.random((*shape, len(knots) + 2))
        functions = BSpline.design_matrix(x, np.pad(knots, 3, mode="edge"), 3).toarray()
        return (
            knots,
            lambda given: motbf.Conditional(motbf.Spline(knots), raw, given),
            raw @ functions.T,
        )
    raw = rng.random((*shape, 3))
    functions = x[:, None] ** np.arange(3) if kind == "mop" else np.exp(x[:, None] * [0, -1, 1])
    return (
        domain,
        lambda given: motbf.from_coefficients(raw, domain, basis=kind, given=given),
        raw @ functions.T,
    )


class RandomHybrid:
    """A random network of four variables given as tables, with its joint density on a grid.

    `cut` adds points at which the grids have a cell boundary, for interval evidence.
    """

    def __init__(self, seed, observed=None, cut=()):
        rng = np.random.default_rng(seed)
        self.domain = (0.0, 2.0)
        is_continuous = [True, *(rng.random(3) < 0.6)]
        parents = [[p for p in range(v) if rng.random() < 0.7] for v in range(4)]
        acts = {
            (p, v): (rng.choice(["cells", "hats"]), random_splits(rng, self.domain))
            for v in range(4)
            for p in parents[v]
        }
        head_seeds = rng.integers(2**31, size=4)
        self.points, self.weights, self.graph, operands = {}, {}, nx.DiGraph(), []
        for v in range(4):
            given, selectors = {}, []
            for p in parents[v]:
                given[p], selector = self._parent(p, is_continuous[p], *acts[p, v])
                selectors.append(selector)
            shape = [len(selector) for selector in selectors]
            if is_continuous[v]:
                knots, *_ = random_head(
                    np.random.default_rng(head_seeds[v]), self.domain, shape, np.ones(1)
                )
                splits = [s for (p, _), (_, own) in acts.items() if p == v for s in own]
                x, w = grid([*knots, *splits, *cut], 5)
                if observed and v in observed:
                    x, w = np.append(x, observed[v]), np.append(w, 0)
                _, make, table = random_head(
                    np.random.default_rng(head_seeds[v]), self.domain, shape, x
                )
                distribution = bn.Continuous(make(given))
            else:
                x, w, table = np.arange(2), np.ones(2), rng.dirichlet([1, 1], shape)
                distribution = bn.Discrete([0, 1], motbf.Conditional([0, 1], table, given))
            table = table / (table @ w)[..., None]
            for selector in selectors:
                table = np.moveaxis(np.tensordot(selector, table, (0, 0)), 0, -2)
            self.points[v], self.weights[v] = x, w
            operands += [table, [*parents[v], v]]
            self.graph.add_node(v, distribution=distribution)
            self.graph.add_edges_from((p, v) for p in parents[v])
        self.joint = np.einsum(*operands, range(4))

    def _parent(self, p, is_continuous, kind, splits):
        """How a parent acts, for the product and as a (function, grid point) matrix."""
        x = self.points[p]
        if not is_continuous:
            return [0, 1], np.eye(2)
        if kind == "hats":
            return motbf.Hats(splits), np.array(
                [np.interp(x, splits, u) for u in np.eye(len(splits))]
            )
        return motbf.Cells(splits), np.array(
            [(a <= x) & (x < b) for a, b in pairwise(splits)]
        ) * 1.0

    def masses(self, measures):
        """The joint mass of each grid point; `measures` replace the weights of some variables."""
        weights = {**self.weights, **measures}
        return np.einsum(
            self.joint, range(4), *(x for v in range(4) for x in (weights[v], [v])), range(4)
        )
