import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphirl import lmdp
from graphirl.errors import ModelError

from support.precise_lmdp import precise_solution
from support.worlds import bellman_backup, seeds


def spiked_world(seed, spike):
    """Two-way and one-way roads to one or two ends, with a few extreme costs among mild ones."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(4, 10))
    graph = nx.DiGraph(nx.random_labeled_tree(size, seed=int(rng.integers(1000))))
    graph.add_edges_from(rng.integers(size, size=(rng.integers(5), 2)).tolist())
    for _, data in graph.nodes(data=True):
        data["cost"] = rng.uniform(0, 2)
    for *_, data in graph.edges(data=True):
        data.update(passive=rng.uniform(0.2, 2), cost=rng.uniform(0, 1))
    for end in range(rng.integers(1, 3)):
        graph.nodes[end]["terminal"] = True
    places = [graph.nodes[s] for s in graph] + [graph.edges[e] for e in graph.edges]
    if spike < 0:  # a prize on a loop would be collected for ever
        places = places[:1]
    for at in rng.integers(len(places), size=rng.integers(1, 4)):
        places[at]["cost"] = spike * rng.choice([1, 1, 0.37]).item()
    return graph


def check_against_the_oracle(graph, gamma, digits=80):
    values, policy = precise_solution(graph, gamma, digits)
    model = lmdp.solve(graph, gamma)
    assert model.values["all"].to_dict() == pytest.approx(values, rel=1e-9, abs=1e-9)
    found = model.policy["all"].to_dict()
    assert found == pytest.approx({edge: policy.get(edge, 0) for edge in found}, abs=1e-6)


@pytest.mark.parametrize("gamma", [0, 0.5, 0.95, 0.999, 1])
@given(seeds, st.sampled_from([1e6, 1e9, 1e13, 1e16, 1e18, 1e30, -1e13, math.inf, math.inf]))
def test_values_and_policy_match_arbitrary_precision(gamma, seed, spike):
    check_against_the_oracle(spiked_world(seed, spike), gamma)


@pytest.mark.parametrize("pit", [1e13, 1e300, math.inf])
def test_a_pit_does_not_spoil_its_neighbours(pit):
    graph = nx.path_graph(["pit", "a", "b", "c"])
    graph.add_edge("c", "c")
    nx.set_node_attributes(graph, {"pit": pit, "a": 1, "b": 1, "c": 0}, "cost")
    check_against_the_oracle(nx.DiGraph(graph), 0.95, digits=350)


@pytest.mark.parametrize("toll", [1e13, 1e20, 1e100])
def test_a_toll_that_all_must_pay_changes_no_choice(toll):
    town = nx.grid_2d_graph(6, 6)
    nx.set_node_attributes(town, 0.3, "cost")
    town.nodes[5, 5]["terminal"] = True
    before = lmdp.solve(town, 1)
    after = before.changed(costs={((4, 5), (5, 5)): toll, ((5, 4), (5, 5)): toll})
    assert np.allclose(after.policy, before.policy, rtol=0, atol=1e-9)
    log = lmdp.sample_moves(before, 5)
    assert after.score(log) == pytest.approx(before.score(log))


@pytest.mark.parametrize("gamma", [0.99, 1])
@pytest.mark.parametrize("pit", [1e13, 1e200])
@pytest.mark.parametrize("graph", [nx.grid_2d_graph(35, 35), nx.random_regular_graph(4, 1200, 0)])
def test_large_graphs_keep_their_digits_beside_a_pit(graph, pit, gamma):
    graph = nx.convert_node_labels_to_integers(graph)
    nx.set_node_attributes(graph, {state: {"a": 0.1} for state in graph}, "cost")
    graph.nodes[0]["terminal"] = True
    graph.nodes[600]["cost"] = {"a": pit}
    model = lmdp.solve(graph, gamma)
    values = model.values["a"].to_dict()
    assert bellman_backup(graph, "a", gamma, values) == pytest.approx(values, 1e-11, 1e-10)
    assert np.allclose(lmdp.evaluate(model, model.policy), model.values, rtol=1e-9, atol=0)


def test_a_huge_cost_does_not_hide_a_profitable_loop():
    graph = nx.DiGraph([("loop", "loop"), ("loop", "end"), ("pit", "end")])
    nx.set_node_attributes(graph, {"loop": -5, "pit": 1e13}, "cost")
    graph.nodes["end"]["terminal"] = True
    with pytest.raises(ModelError, match="never ending"):
        lmdp.solve(graph, 1)


def test_values_that_overflow_are_refused():
    graph = nx.DiGraph([("pit", "pit")])
    graph.nodes["pit"]["cost"] = 1e308
    with pytest.raises(ModelError, match="overflow; use inf"):
        lmdp.solve(graph)
