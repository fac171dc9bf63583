"""Graphs and demands for route models, and oracles that share no code with them."""

from collections import Counter
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd


def grid_town(side, seed=0):
    """Two-way streets about 100 m long, with a class, on a plane in metres."""
    rng, town = np.random.default_rng(seed), nx.DiGraph()
    for node in range(side * side):
        x, y = 100 * np.array(divmod(node, side)) + rng.uniform(-15, 15, 2)
        town.add_node(node, x=x, y=y)
    for (i, j), (k, m) in nx.grid_2d_graph(side, side).edges:
        street = {"length": rng.uniform(60, 180), "kind": "main" if i % 3 == k % 3 == 0 else "side"}
        town.add_edges_from([(i * side + j, k * side + m), (k * side + m, i * side + j)], **street)
    return town


def pages(n, links, seed=0):
    rng, web = np.random.default_rng(seed), nx.DiGraph()
    web.add_nodes_from(range(n))
    for page in range(n):
        for place, other in enumerate(rng.choice(n, links, replace=False).tolist()):
            web.add_edge(page, other, place=place / links)
    return web


def random_demand(graph, n_trips, n_destinations=None, seed=0):
    """One trip for each row, within the graph's largest strongly connected part."""
    rng = np.random.default_rng(seed)
    nodes = np.array(sorted(max(nx.strongly_connected_components(graph.to_directed()), key=len)))
    ends = np.resize(rng.permutation(nodes)[:n_destinations], n_trips)
    table = pd.DataFrame({"origin": rng.choice(nodes, n_trips), "destination": ends, "trips": 1})
    return table[table.origin != table.destination]


def enumerate_routes(graph, origin, edge_cost, turn_cost=lambda *_: 0, smallest=1e-11):
    """The weight of every walk from the origin that is not negligible, as {states: weight}."""
    found, front = Counter(), [((origin,), 1.0)]
    while front:
        path, weight = front.pop()
        for _, following, data in graph.out_edges(path[-1], data=True):
            turn = turn_cost(*path[-2:], following) if len(path) > 1 else 0
            if (longer := weight * np.exp(-edge_cost(path[-1], following, data) - turn)) > smallest:
                found[(*path, following)] += longer
                front.append(((*path, following), longer))
    return found


def chances_to(weights, destination):
    own = {path: weight for path, weight in weights.items() if path[-1] == destination}
    total = sum(own.values())
    return {path: weight / total for path, weight in own.items()}


def enumerated_flows(chances, turns=False):
    flows = Counter()
    for path, chance in chances.items():
        for move in zip(path, path[1:], path[2:], strict=False) if turns else pairwise(path):
            flows[move] += chance
    return flows


def dense_loss(graph, paths, edge_cost):
    """Minus the log-likelihood of a model with no turns, from a dense inverse."""
    number = {node: at for at, node in enumerate(graph)}
    weights = np.zeros((len(graph), len(graph)))
    for u, v, data in graph.edges(data=True):
        weights[number[u], number[v]] += np.exp(-edge_cost(u, v, data))
    totals = weights @ np.linalg.inv(np.eye(len(graph)) - weights)
    if (totals < -1e-12).any():
        return np.inf
    paths = [[number[node] for node in path] for path in paths]
    return sum(np.log(totals[p[0], p[-1]]) - np.log(weights[p[:-1], p[1:]]).sum() for p in paths)
