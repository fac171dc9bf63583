"""Graphs with decisions, and oracles for them that share no code with graphirl."""

import warnings
from itertools import product

import networkx as nx
import numpy as np

from graphirl import bn

with warnings.catch_warnings(action="ignore"):
    import pyagrum as gum
    from pyagrum import InfluenceDiagram, ShaferShenoyLIMIDInference


def graph_of(**nodes):
    """Each node is a distribution, or a distribution and the names of its parents."""
    graph = nx.DiGraph()
    for name, given in nodes.items():
        distribution, parents = given if isinstance(given, tuple) else (given, "")
        graph.add_node(name, distribution=distribution)
        graph.add_edges_from((parent, name) for parent in parents.split())
    return graph


def wildcatter():
    """Raiffa's oil wildcatter (1968), with its usual figures."""
    seismic = {"dry": [0.1, 0.3, 0.6, 0], "wet": [0.3, 0.4, 0.3, 0], "soaking": [0.5, 0.4, 0.1, 0]}
    return graph_of(
        oil=bn.Discrete(["dry", "wet", "soaking"], [0.5, 0.3, 0.2]),
        test=bn.Decision([False, True]),
        result=(
            bn.Discrete(
                ["closed", "open", "diffuse", "none"],
                lambda p: seismic[p["oil"]] if p["test"] else [0, 0, 0, 1],
            ),
            "oil test",
        ),
        drill=(bn.Decision([False, True]), "test result"),
        fee=(bn.Utility("-10 * test"), "test"),
        gain=(bn.Utility("drill * {'dry': -70, 'wet': 50, 'soaking': 200}[oil]"), "drill oil"),
    )


def random_diagram(seed, n=8, zeros=0.0):
    """A discrete diagram, whose nodes also hold their `kind`, `size`, `parents` and `table`."""
    rng, graph, decisions = np.random.default_rng(seed), nx.DiGraph(), []
    chosen = set(rng.choice(n, rng.integers(1, 4), replace=False).tolist())
    for number in range(n + 3):
        kind = "utility" if number >= n else "decision" if number in chosen else "chance"
        name, size = f"{kind[0]}{number}", int(rng.integers(2, 4))
        earlier = list(graph)[:n]
        count = min(len(earlier), rng.integers(kind == "utility", 4))
        parents = rng.permutation(earlier)[:count].tolist()
        parents = list(dict.fromkeys(parents + decisions[-1:] * (kind == "decision")))
        shape, table = [graph.nodes[parent]["size"] for parent in parents], None
        if kind == "decision":
            distribution = bn.Decision(range(size))
            decisions.append(name)
        elif kind == "chance":
            table = rng.dirichlet(np.ones(size), shape)
            table *= (rng.random(table.shape) >= zeros) | (table == table.max(-1, keepdims=True))
            table /= table.sum(axis=-1, keepdims=True)
            distribution = bn.Discrete(range(size), table, parents=parents or None)
        else:
            table = rng.normal(0, 10, shape)
            distribution = bn.Utility(lambda p, t=table, on=parents: t[tuple(p[v] for v in on)])
        graph.add_node(
            name, distribution=distribution, kind=kind, size=size, parents=parents, table=table
        )
        graph.add_edges_from((parent, name) for parent in parents)
    return graph


def _worlds(graph):
    """Each joint state, its probability given its decisions, and its utility."""
    nodes = graph.nodes
    names = [v for v in graph if nodes[v]["kind"] != "utility"]
    for states in product(*(range(nodes[v]["size"]) for v in names)):
        world, chance, utility = dict(zip(names, states, strict=True)), 1.0, 0.0
        for name, node in nodes.items():
            place = tuple(world[parent] for parent in node["parents"])
            if node["kind"] == "chance":
                chance *= node["table"][(*place, world[name])]
            elif node["kind"] == "utility":
                utility += node["table"][place]
        yield world, chance, utility


def by_decision_tree(graph, evidence=None):
    """The best expected utility of a `random_diagram`, by averaging out and folding back."""
    nodes, evidence = graph.nodes, evidence or {}
    names = [v for v in graph if nodes[v]["kind"] != "utility"]
    decisions = [v for v in names if nodes[v]["kind"] == "decision"]
    play = [v for d in decisions for v in (*graph.pred[d], d)]
    order = list(dict.fromkeys(play + names))
    chances, gains = np.zeros((2, *(nodes[v]["size"] for v in order)))
    for world, chance, utility in _worlds(graph):
        if evidence.items() <= world.items():
            place = tuple(world[v] for v in order)
            chances[place], gains[place] = chance, chance * utility
    for variable in reversed(order):
        fold = np.max if variable in decisions else np.sum
        chances, gains = fold(chances, axis=-1), fold(gains, axis=-1)
    return gains / chances


def by_following(graph, strategy):
    """The expected utility of a `random_diagram` when the policies' tables are obeyed."""
    policies = {
        decision: (own.index.names, own["choice"].to_dict())
        for decision, own in strategy.policies.items()
    }

    def obeys(world, decision):
        names, choices = policies[decision]
        case = tuple(world[name] for name in names if name) or ("always",)
        return choices.get(case if len(case) > 1 else case[0]) == world[decision]

    worlds = _worlds(graph)
    return sum(p * u for world, p, u in worlds if all(obeys(world, d) for d in policies))


def by_pyagrum(graph):
    diagram, nodes = InfluenceDiagram(), graph.nodes
    for name, node in nodes.items():
        size = 1 if node["kind"] == "utility" else node["size"]
        add = getattr(diagram, f"add{node['kind'].title()}Node")
        add(gum.LabelizedVariable(name, name, size))
    for name, node in nodes.items():
        for parent in node["parents"]:
            diagram.addArc(parent, name)
        if node["kind"] != "decision":
            table = diagram.cpt(name) if node["kind"] == "chance" else diagram.utility(name)
            for place in np.ndindex(*(nodes[parent]["size"] for parent in node["parents"])):
                row = np.atleast_1d(node["table"][place]).tolist()
                table[dict(zip(node["parents"], place, strict=True))] = row
    inference = ShaferShenoyLIMIDInference(diagram)
    inference.addNoForgettingAssumption([v for v in graph if nodes[v]["kind"] == "decision"])
    inference.makeInference()
    return inference.MEU()["mean"]
