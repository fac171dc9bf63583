"""Networks with known answers."""

import json

import networkx as nx
import numpy as np
from scipy import stats
from scipy.special import expit

from graphirl import bn


def graph_of(edges, **distributions):
    graph = nx.DiGraph()
    graph.add_nodes_from((name, {"distribution": given}) for name, given in distributions.items())
    graph.add_edges_from(edges)
    return graph


def ride_graph():
    """season -> temp -> ride, with a continuous parent of a discrete child."""
    return graph_of(
        [("season", "temp"), ("temp", "ride")],
        season=bn.Discrete(["winter", "summer"], [0.5, 0.5]),
        temp=bn.Continuous(lambda p: stats.norm({"winter": 3, "summer": 22}[p["season"]], 5)),
        ride=bn.Discrete(
            ["no", "yes"], lambda p: [expit(2 - p["temp"] / 5), expit(p["temp"] / 5 - 2)]
        ),
    )


def linear_gaussian(intercept, weights, deviation):
    return bn.Continuous(
        lambda p: stats.norm(intercept + sum(w * p[name] for name, w in weights.items()), deviation)
    )


def random_gaussian_network(size, width, seed, *, keep=0.7, correlation=(0.5, 0.95)):
    """A random partial k-tree with standard normal marginals; also its covariance.

    Each variable's multiple correlation with its parents is drawn from `correlation`.
    """
    rng = np.random.default_rng(seed)
    graph, covariance, cliques = nx.DiGraph(), np.eye(size), [()]
    for node in range(size):
        clique = cliques[rng.integers(len(cliques))] if node > width else tuple(range(node))
        if len(clique) == width:
            subsets = [(*clique[:n], *clique[n + 1 :], node) for n in range(width)]
            cliques = [*(c for c in cliques if len(c) == width), *subsets]
        parents = [parent for parent in clique if rng.random() < keep] or list(clique[-1:])
        weights, strength = rng.normal(size=len(parents)), rng.uniform(*correlation) * bool(parents)
        if parents:
            weights *= strength / np.sqrt(weights @ covariance[np.ix_(parents, parents)] @ weights)
            covariance[node, :node] = covariance[:node, node] = weights @ covariance[parents, :node]
        given = linear_gaussian(
            0, dict(zip(parents, weights, strict=True)), (1 - strength**2) ** 0.5
        )
        graph.add_node(node, distribution=given)
        graph.add_edges_from((parent, node) for parent in parents)
    return graph, covariance


def gaussian_posterior(covariance, evidence):
    """The exact mean and deviation of every variable, by conditioning the dense Gaussian."""
    seen = list(evidence)
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    variances = np.diag(covariance - gain @ covariance[seen])
    return gain @ list(evidence.values()), np.sqrt(variances.clip(0))


def waste_graph(public_data):
    """Lauritzen's waste incinerator, and its published answers."""
    spec = json.loads((public_data / "networks" / "waste.json").read_text())
    graph = nx.DiGraph()
    for name, chances in spec["discrete"].items():
        graph.add_node(name, distribution=bn.Discrete(list(chances), chances))
    for name, node in spec["continuous"].items():

        def density(p, node=node):
            intercept, variance = node["intercept_variance"][",".join(p[g] for g in node["given"])]
            slope = sum(weight * p[parent] for parent, weight in node["weights"].items())
            return stats.norm(intercept + slope, variance**0.5)

        graph.add_node(name, distribution=bn.Continuous(density))
        graph.add_edges_from((parent, name) for parent in [*node["given"], *node["weights"]])
    return graph, spec["published"]
