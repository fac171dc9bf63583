"""Read a model's costs from a graph and coefficients, and write them back to a graph."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from graphirl.errors import ModelError
from graphirl.labels import as_numbers, label_index
from graphirl.routes._costs import Costs, closures
from graphirl.routes._destinations import Gravity
from graphirl.routes._features import check_levels
from graphirl.routes._network import Network
from graphirl.states import DEFAULT_GROUP


def read_costs(
    graph: nx.Graph, coefficients: Any, turns: bool | None, banned: Iterable[Any]
) -> Costs:
    if coefficients is None:
        return _read_written(graph, banned)
    if isinstance(coefficients, pd.DataFrame) and "estimate" in coefficients:
        coefficients = coefficients["estimate"]
    if not isinstance(coefficients, Mapping | pd.Series):
        raise ModelError("coefficients must map features to numbers, as {'length': 0.8}")
    by_name = dict(coefficients.items())
    numbers = as_numbers(list(by_name.values()))
    for name, number in zip(by_name, numbers, strict=True):
        if not np.isfinite(number):
            raise ModelError(
                f"the coefficient of {name!r} is {by_name[name]!r}, not a finite number"
            )
    network, added = read_network(graph, turns, banned)
    check_levels(network, by_name)
    shares = pd.Series(1.0, label_index([DEFAULT_GROUP], "group"), name="share")
    gravity, effects = Gravity.fixed(np.ones(len(graph))), np.zeros((1, len(added)))
    names = label_index(by_name, "feature")
    return Costs(network, names, shares, numbers[None], effects, added, gravity).checked()


def read_network(
    graph: nx.Graph, turns: bool | None, banned: Iterable[Any]
) -> tuple[Network, np.ndarray]:
    """Lay a graph out, with turns if some are banned. Also give the costs that ban them."""
    banned = list(banned)
    network = Network.from_graph(graph, True if turns is None and banned else turns)
    return network, closures(network, banned, "banned")


def write_graph(costs: Costs) -> nx.DiGraph:
    """The graph with every parameter on it. See `Model.to_networkx`."""
    network, groups = costs.network, costs.shares.index.tolist()
    space, (before, after) = network.space, network.turns

    def by_group(array: np.ndarray) -> list[Any]:
        rows = array.T.tolist()
        return [dict(zip(groups, row, strict=True)) if len(row) > 1 else row[0] for row in rows]

    own = (costs.effects + costs.added)[:, network.link_edges]
    links = dict(network.attributes) | {
        "cost": by_group(costs.coefficients @ costs.features.links.T + own),
        "effect": by_group(own),
    }
    if network.has_turns:
        following = space.states[space.targets[after]].tolist()
        for name, array in (
            ("turn_costs", costs.totals),
            ("turn_effects", costs.effects + costs.added),
        ):
            by_edge: list[dict[Hashable, Any]] = [{} for _ in range(space.n_edges)]
            for edge, state, cost in zip(
                before, following, by_group(array[:, space.n_edges :]), strict=True
            ):
                by_edge[edge][state] = cost
            links[name] = [dict(by_edge[edge]) for edge in network.link_edges]
    nodes = space.to_networkx(nodes={"attraction": costs.gravity.attraction.tolist()}, edges={})
    graph = nx.MultiDiGraph() if len(network.link_edges) > space.n_edges else nx.DiGraph()
    graph.add_nodes_from(nodes.nodes(data=True))
    graph.add_edges_from(
        (*ends, {name: cells[link] for name, cells in links.items() if cells[link] is not None})
        for link, ends in enumerate(space.edge_labels(network.link_edges))
    )
    graph.graph.update(
        nodes.graph,
        coefficients=dict(zip(costs.names.tolist(), by_group(costs.coefficients), strict=True)),
        shares=costs.shares.to_dict(),
        decay=costs.gravity.decay.tolist(),
        turns=network.has_turns,
    )
    return graph


def _read_written(graph: nx.Graph, banned: Iterable[Any]) -> Costs:
    """Undo `write_graph`. Edges and turns that were added since have no effect of their own."""
    if not {"coefficients", "shares", "decay", "turns"} <= set(getattr(graph, "graph", ())):
        raise ModelError("give coefficients, as {'length': 0.8}, or a graph from Model.to_networkx")
    network, added = read_network(graph, graph.graph["turns"], banned)
    space, (before, after) = network.space, network.turns
    shares = graph.graph["shares"]
    shares = pd.Series(list(shares.values()), label_index(shares, "group"), name="share")

    def by_group(cells: Iterable[Any]) -> np.ndarray:
        rows = [
            [cell.get(g) if isinstance(cell, Mapping) else cell or 0.0 for cell in cells]
            for g in shares.index
        ]
        if not ((numbers := np.array([as_numbers(row) for row in rows])) > -np.inf).all():
            raise ModelError(
                "the graph's coefficients and effects must be numbers, for every group"
            )
        return numbers

    firsts = np.unique(network.link_edges, return_index=True)[1]
    edges, turns = (
        [cells[link] for link in firsts]
        if (cells := network.attributes.get(name))
        else [None] * len(firsts)
        for name in ("effect", "turn_effects")
    )
    following = space.states[space.targets[after]]
    turns = [(turns[edge] or {}).get(state) for edge, state in zip(before, following, strict=True)]
    attraction = as_numbers(space.node_attributes.get("attraction", [1.0] * space.n_states))
    attraction = np.where(np.isnan(attraction), np.nanmin(attraction), attraction)
    coefficients = graph.graph["coefficients"]
    return Costs(
        network,
        label_index(coefficients, "feature"),
        shares,
        by_group(list(coefficients.values())),
        by_group(edges + turns),
        added,
        Gravity(attraction, np.array(graph.graph["decay"])),
    ).checked()
