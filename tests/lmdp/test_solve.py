import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphirl import lmdp
from graphirl.errors import ModelError

from support.worlds import GROUPS, bellman_backup, random_world, seeds


@given(seeds, st.sampled_from([0, 0.5, 0.95, 0.999]), st.sampled_from([1, 1e4]), st.booleans())
def test_bellman_residual_vanishes(seed, gamma, cost_scale, edge_costs):
    graph = random_world(seed, cost_scale=cost_scale, edge_costs=edge_costs)
    solution = lmdp.solve(graph, gamma)
    for group in GROUPS:
        values = solution.values[group].to_dict()
        assert bellman_backup(graph, group, gamma, values) == pytest.approx(values, 1e-11, 1e-9)
    assert np.allclose(solution.policy.groupby(level="source").sum(), 1)


@given(seeds)
def test_relabelling_and_reordering_change_nothing(seed):
    graph = random_world(seed, edge_costs=True)
    names = dict(enumerate([(0, 1), "x", 2.5, ("a", (1,)), 7, frozenset([1]), "7", b"b"]))
    other = nx.DiGraph()
    other.add_nodes_from((names[n], data) for n, data in reversed(list(graph.nodes(data=True))))
    other.add_edges_from((names[a], names[b], data) for a, b, data in graph.edges(data=True))
    first, second = lmdp.solve(graph), lmdp.solve(other)
    values = {names[state]: value for state, value in first.values["a"].items()}
    policy = {(names[a], names[b]): share for (a, b), share in first.policy["b"].items()}
    assert second.values["a"].to_dict() == pytest.approx(values)
    assert second.policy["b"].to_dict() == pytest.approx(policy)


@given(seeds)
def test_to_networkx_states_the_same_model(seed):
    solution = lmdp.solve(random_world(seed, edge_costs=True), 0.8)
    assert np.allclose(lmdp.solve(solution.to_networkx()).values, solution.values)


def test_undiscounted_values_solve_the_linear_equation():
    graph = nx.grid_2d_graph(4, 5)
    costs = np.random.default_rng(0).uniform(-0.005, 1, 20)
    nx.set_node_attributes(graph, dict(zip(graph, costs, strict=True)), "cost")
    graph.nodes[3, 4]["terminal"] = True
    passive = nx.to_numpy_array(graph)
    passive /= passive.sum(axis=1, keepdims=True)
    passive[-1] = 0
    gain = np.exp(-costs)
    desirability = np.linalg.solve(np.eye(20) - gain[:, None] * passive, gain * np.eye(20)[-1])
    assert np.allclose(lmdp.solve(graph, 1).values["all"], -np.log(desirability))


@pytest.mark.parametrize("gamma", [0.999, 1])
@pytest.mark.parametrize("cost", [0.0, 1.0, 1e4])
@pytest.mark.parametrize("graph", [nx.path_graph(1500), nx.random_regular_graph(4, 1500, seed=0)])
def test_large_graphs_with_extreme_costs(graph, cost, gamma):
    graph = graph.copy()
    nx.set_node_attributes(graph, {state: {"a": cost} for state in graph}, "cost")
    graph.nodes[0].update(terminal=True, cost={"a": -1e4})
    values = lmdp.solve(graph, gamma).values["a"].to_dict()
    assert bellman_backup(graph, "a", gamma, values) == pytest.approx(values, 1e-11, 1e-8)


def test_state_that_cannot_end_is_named():
    graph = nx.DiGraph([("a", "end"), ("a", "trap"), ("trap", "trap")])
    graph.nodes["end"]["terminal"] = True
    with pytest.raises(ModelError, match="1 state cannot reach one: 'trap'"):
        lmdp.solve(graph, 1)


@pytest.mark.parametrize("cost", [-0.7, -5, -1e4])
def test_profitable_loop_is_refused(cost):
    graph = nx.DiGraph([("loop", "loop"), ("loop", "end")])
    graph.nodes["end"]["terminal"] = True
    graph.nodes["loop"]["cost"] = cost
    with pytest.raises(ModelError, match=r"never ending.*'loop'"):
        lmdp.solve(graph, 1)
    graph.nodes["loop"]["cost"] = -0.69  # just above log(1/2)
    stay = np.exp(0.69) / 2
    assert lmdp.solve(graph, 1).values.loc["loop", "all"] == pytest.approx(
        -np.log(stay / (1 - stay))
    )


def test_parallel_edges_merge_exactly():
    graph = nx.MultiDiGraph()
    graph.add_edge("a", "b", passive=1, cost=2, length=90, name="long")
    graph.add_edge("a", "b", passive=3, cost=0, length=10, name="short")
    graph.add_edge("a", "c", passive=4)
    solution = lmdp.solve(graph)
    to_b = np.exp(-2) + 3
    assert solution.policy.loc[("a", "b"), "all"] == pytest.approx(to_b / (to_b + 4))
    assert solution.values.loc["a", "all"] == pytest.approx(-np.log((to_b + 4) / 8))
    assert solution.to_networkx().edges["a", "b"]["name"] == "short"


def test_unweighted_parallel_edges_count_once():
    solution = lmdp.solve(nx.MultiGraph([(0, 1), (0, 1), (0, 2), (0, 0)]))
    assert np.allclose(solution.passive.loc[0], 1 / 3)


def test_closed_edge_is_never_taken():
    graph = nx.DiGraph([("a", "b", {"passive": 0}), ("a", "c")])
    graph.nodes["b"]["cost"] = -100
    solution = lmdp.solve(graph)
    assert solution.policy["all"].tolist() == [0, 1]
    assert solution.actions["all"].tolist() == [0, 0]


def test_graph_without_edges():
    graph = nx.empty_graph(2)
    graph.nodes[1]["cost"] = 3
    assert lmdp.solve(graph).values["all"].tolist() == [0, 3]


def test_actions_tilt_passive_into_policy():
    solution = lmdp.solve(random_world(1))
    assert np.allclose(np.exp(solution.actions).mul(solution.passive, axis=0), solution.policy)


def test_tuple_labels_can_be_looked_up():
    solution = lmdp.solve(lmdp.grid_world(3))
    assert solution.costs.loc[(0, 2), "north-east"] == 0
    assert solution.passive[(0, 0), (0, 0)] == pytest.approx(0.5)


def test_results_cannot_be_changed_through_their_tables():
    solution = lmdp.solve(random_world(0))
    table = solution.policy
    table.iloc[0, 0] = 7
    table.index.names = ["from", "to"]
    assert solution.policy.iloc[0, 0] <= 1
    assert solution.policy.index.names == ["source", "target"]


@pytest.mark.parametrize(
    ("node", "edge", "message"),
    [
        ({"cost": np.nan}, {}, "not a finite number at 1 state: 'a'"),
        ({"cost": "high"}, {}, "not a finite number at 1 state: 'a'"),
        ({"cost": {"y": 1}}, {}, "of group 'y' is missing.*'b'"),
        ({"terminal": "False"}, {}, "True or False at 'a'"),
        ({}, {"passive": -1}, r"not negative.*\('a', 'b'\)"),
        ({}, {"passive": 0}, "zero on every edge that leaves 'a'"),
        ({}, {"cost": -np.inf}, r"1 edge: \('a', 'b'\)"),
        ({}, {"cost": {"z": 1}}, "unknown group: 'z'"),
    ],
)
def test_bad_attributes_are_named(node, edge, message):
    graph = nx.DiGraph([("a", "b", edge)])
    graph.nodes["a"].update(node)
    graph.nodes["b"]["cost"] = {"x": 1}
    with pytest.raises(ModelError, match=message):
        lmdp.solve(graph)


@pytest.mark.parametrize("gamma", [-0.1, 1.5, np.nan, "0.9"])
def test_bad_gamma(gamma):
    with pytest.raises(ModelError, match="gamma must be"):
        lmdp.solve(nx.path_graph(2), gamma)


def test_walls_and_obstacles_turn_moves_into_stays():
    world = lmdp.grid_world(3, 4, obstacles=[(1, 1)], walls=[((1, 2), (1, 3))])
    passive = lmdp.solve(world).passive
    assert (1, 1) not in world
    assert passive.loc[(1, 2)].to_dict() == pytest.approx({(0, 2): 0.25, (2, 2): 0.25, (1, 2): 0.5})
    with pytest.raises(ModelError, match="walls"):
        lmdp.grid_world(3, walls=[((0, 0), (2, 2))])
    with pytest.raises(ModelError, match=r"goals.*\(0, 0\)"):
        lmdp.grid_world(3, obstacles=[(0, 0)])


def ladder(rungs):
    """Each step climbs or falls to the bottom. Only the top costs, so every value is 5."""
    graph = nx.path_graph(rungs, nx.DiGraph)
    graph.add_edges_from((rung, 0) for rung in range(rungs - 1))
    graph.add_node(rungs - 1, terminal=True, cost=5)
    return graph


def test_long_trips_are_solved_accurately_or_refused():
    assert np.allclose(lmdp.solve(ladder(32), 1).values, 5, rtol=0, atol=1e-5)
    for rungs in (45, 60, 200):
        with pytest.raises(ModelError, match="moves to end"):
            lmdp.solve(ladder(rungs), 1)


def test_a_policy_with_endless_trips_is_not_evaluated():
    graph = ladder(60)
    nx.set_node_attributes(graph, 1, "cost")
    solution = lmdp.solve(graph, 1)
    with pytest.raises(ModelError, match="moves to end"):
        lmdp.evaluate(solution, solution.passive)


def test_grid_squares_may_be_lists_but_not_bare_numbers():
    world = lmdp.grid_world(3, goals={"g": [0, 2]}, obstacles=[[1, 1]], walls=[[[0, 0], [0, 1]]])
    assert (1, 1) not in world
    assert not world.has_edge((0, 0), (0, 1))
    assert world.nodes[0, 2]["cost"] == {"g": 0}
    with pytest.raises(ModelError, match=r"an obstacle must be a pair"):
        lmdp.grid_world(3, obstacles=(1, 1))
