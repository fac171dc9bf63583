"""LMDPs solved in arbitrary precision, by policy iteration on a graph's attributes alone."""

import math

import mpmath as mp
import networkx as nx


def stranded_states(graph, gamma):
    """The states from which no way on avoids an infinite cost."""
    ends = {s for s in graph if graph.nodes[s].get("terminal") or not graph[s]}
    kept = {s for s, cost in graph.nodes(data="cost", default=0) if cost < math.inf}
    while True:
        roads = nx.DiGraph()
        roads.add_nodes_from(kept)
        roads.add_edges_from(
            (a, b)
            for a, b, cost in graph.edges(data="cost", default=0)
            if cost < math.inf and a in kept - ends and b in kept
        )
        if gamma < 1:
            lost = {s for s in kept - ends if not roads[s]}
        else:
            lost = {s for s in kept - ends if not nx.descendants(roads, s) & ends}
        if not lost:
            return set(graph) - kept, roads
        kept -= lost


def precise_solution(graph, gamma, digits=80):
    """Values by state and the policy by open edge, as floats, for costs of one group."""
    stranded, roads = stranded_states(graph, gamma)
    states = list(roads)
    with mp.workdps(digits):
        gamma = mp.mpf(gamma)
        cost = {s: mp.mpf(graph.nodes[s].get("cost", 0)) for s in states}
        toll = {}
        for a, b in roads.edges:
            total = mp.fsum(edge.get("passive", 1) for edge in graph[a].values())
            toll[a, b] = graph[a][b].get("cost", 0) - mp.log(graph[a][b].get("passive", 1) / total)
        # Choosing at random among the open edges ends every trip that can end.
        policy = {(a, b): 1 / mp.mpf(len(roads[a])) for a, b in roads.edges}
        values = dict.fromkeys(states, mp.inf)
        for _ in range(500 if states else 0):
            system, right = mp.eye(len(states)), mp.matrix([cost[s] for s in states])
            for (a, b), p in policy.items():
                if p > mp.eps:
                    system[states.index(a), states.index(b)] -= gamma * p
                    right[states.index(a)] += p * (toll[a, b] + mp.log(p))
            last, values = values, dict(zip(states, mp.lu_solve(system, right), strict=True))
            for a in (s for s in states if roads[s]):
                price = {b: toll[a, b] + gamma * values[b] for b in roads[a]}
                weight = {b: mp.exp(max(min(price.values()) - price[b], -1e4)) for b in price}
                policy |= {(a, b): weight[b] / mp.fsum(weight.values()) for b in price}
            if max(abs(values[s] - last[s]) for s in states) < 1e-20:
                break
        else:
            assert not states, "the oracle has not converged"
    values = {s: float(v) for s, v in values.items()} | dict.fromkeys(stranded, math.inf)
    return values, {edge: float(p) for edge, p in policy.items()}
