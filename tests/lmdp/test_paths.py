from itertools import pairwise, product
from math import prod

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphirl import Transitions, irl, lmdp
from graphirl.errors import DataError, ModelError

EDGES = ["aa", "ab", "ac", "ba", "bc", "bd", "ca", "cb", "ce", "da"]  # d is terminal, e a dead end
PRIOR = {"y": 3, "x": 1}


def world(seed=0):
    rng = np.random.default_rng(seed)
    graph = nx.DiGraph()
    for source, target in EDGES:
        graph.add_edge(source, target, passive=rng.uniform(0.1, 3), cost={"x": rng.normal()})
    for state in graph:
        graph.nodes[state].update(cost={g: rng.normal() for g in "xy"}, terminal=state == "d")
    return graph


MODEL = lmdp.solve(world(), 0.8)
POLICY = MODEL.policy.to_dict()


def chance(path, group, policy=POLICY):
    return prod(policy[group].get(move, 0.0) for move in pairwise(path))


def test_likelihood_and_posterior_match_products_over_every_short_path():
    paths = [p for n in range(1, 5) for p in product("abcde", repeat=n) if chance(p, "x")]
    chances = np.array([[chance(path, group) for group in "xy"] for path in paths])
    assert np.exp(lmdp.path_log_likelihood(MODEL, paths).to_numpy()) == pytest.approx(chances)
    joint = chances * [1, 3]
    posterior = lmdp.group_posterior(MODEL, paths, prior=PRIOR).to_numpy()
    assert posterior == pytest.approx(joint / joint.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("steps", range(5))
@pytest.mark.parametrize("path", ["a", "aacb", "abd"])
def test_prediction_matches_enumeration_and_keeps_trips_that_end(path, steps):
    resting = {g: POLICY[g] | {("d", "d"): 1.0, ("e", "e"): 1.0} for g in "xy"}
    expected = pd.Series(0.0, list("abcde"))
    for future in product("abcde", repeat=steps):
        whole = [*path, *future]
        expected[whole[-1]] += sum(PRIOR[g] * chance(whole, g, resting) for g in "xy")
    predicted = lmdp.forecast(MODEL, list(path), steps=steps, prior=PRIOR)
    assert predicted.to_dict() == pytest.approx((expected / expected.sum()).to_dict())


@pytest.mark.parametrize("seed", range(5))
def test_the_route_is_the_likeliest_of_all(seed):
    graph = world(seed)
    model = lmdp.solve(graph, 0.8)
    policy = model.policy.to_dict()
    for start, end, group in product("abc", "abcde", "xy"):
        best = max(nx.all_simple_paths(graph, start, end), key=lambda p: chance(p, group, policy))
        assert lmdp.most_likely_route(model, start, end, group=group) == best


def test_certain_moves_are_taken_and_closed_edges_are_not():
    graph = nx.DiGraph([(0, 1), (1, 2), (0, 2, {"passive": 0}), (0, 3, {"passive": 0})])
    model = lmdp.solve(graph)
    assert lmdp.most_likely_route(model, 0, 2) == [0, 1, 2]
    with pytest.raises(ModelError, match="no route leads from 0 to 3"):
        lmdp.most_likely_route(model, 0, 3)
    assert lmdp.path_log_likelihood(model, [[0, 1], [0, 2]])["all"].tolist() == [0, -np.inf]
    with pytest.raises(DataError, match="no group can make path 1"):
        lmdp.group_posterior(model, [[0, 1], [0, 2]])


def test_a_very_long_path_does_not_underflow():
    path = list("ab" * 100_000 + "a")
    expected = np.array([100_000 * np.log(chance("aba", group)) for group in "xy"])
    assert lmdp.path_log_likelihood(MODEL, [path]).loc[0].tolist() == pytest.approx(expected)
    assert lmdp.group_posterior(MODEL, [path]).iloc[0, expected.argmax()] == 1
    assert lmdp.forecast(MODEL, path).sum() == pytest.approx(1)


def test_trips_keep_their_names_and_fits_are_models():
    trips = {"late": ["a", "b"], "early": np.array(["c"])}
    fit = irl.fit(
        Transitions.from_paths({"x": [list("abca")], "y": [list("aac")]}), method="counts"
    )
    table = lmdp.group_posterior(fit, trips)
    assert table.index.tolist() == ["late", "early"]
    assert table.loc["early"].tolist() == [0.5, 0.5]
    assert table.loc["late", "x"] > 0.5
    pd.testing.assert_frame_equal(lmdp.group_posterior(fit, pd.Series(trips)), table)
    assert lmdp.group_posterior(fit, []).shape == (0, 2)


def test_unknown_moves_can_be_skipped_and_are_counted():
    table = lmdp.path_log_likelihood(MODEL, [list("abzcaea")], skip_unknown=True)
    assert table.loc[0, "x"] == pytest.approx(np.log(chance("ab", "x") * chance("ca", "x")))
    assert table.attrs["skipped"] == 4


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ({"t": list("ae")}, r"path 't'.*\('a', 'e'\).*skip_unknown"),
        ([list("da")], "terminal"),
        ([["a"], ["z"]], "path 1: 1 unknown state: 'z'"),
        (list("ab"), "path 0 must be a list"),
        ([[]], "no states"),
        ({"x": [list("ab")]}, "where a state should be"),
        (pd.DataFrame({"state": ["a"]}), "found a DataFrame"),
    ],
)
def test_bad_paths_are_named(paths, message):
    with pytest.raises(DataError, match=message):
        lmdp.path_log_likelihood(MODEL, paths)


@pytest.mark.parametrize("prior", [{"x": -1, "y": 2}, {"x": 0}, {"z": 1}, [1, 1], {"x": np.nan}])
def test_bad_priors_are_refused(prior):
    with pytest.raises(ModelError, match=r"prior|unknown group"):
        lmdp.forecast(MODEL, ["a"], prior=prior)


def test_a_route_needs_a_group():
    with pytest.raises(ModelError, match="group="):
        lmdp.most_likely_route(MODEL, "a", "b")


def test_compared_flows_match_enumeration_on_both_graphs():
    graph = nx.DiGraph()
    graph.add_node("f", cost={"y": 0, "x": 1})  # states and groups in another order
    graph.update(MODEL.to_networkx())
    graph.remove_node("e")
    graph.remove_edge("a", "b")
    graph.add_edge("a", "f")
    after = lmdp.solve(graph)
    table = lmdp.compare_flows(MODEL, after, {"a": 10}, steps=3)
    assert set(table.index) == {*MODEL.policy.index, *after.policy.index}
    for (side, model), group in product({"before": MODEL, "after": after}.items(), "xy"):
        expected, policy = dict.fromkeys(table.index, 0.0), model.policy.to_dict()
        for path in (("a", *p) for n in (1, 2, 3) for p in product("abcdef", repeat=n)):
            if weight := chance(path, group, policy):
                expected[path[-2:]] += 10 * weight
        assert table[side, group].to_dict() == pytest.approx(expected)
    pd.testing.assert_frame_equal(table["change"], table["after"] - table["before"])
    first_moves = lmdp.compare_flows(MODEL, after, steps=1).sum()
    assert first_moves.tolist() == pytest.approx([0.75] * 4 + [0] * 2)


def test_flows_of_different_groups_are_not_compared():
    with pytest.raises(ModelError, match="only one has 'all', 'x', 'y'"):
        lmdp.compare_flows(MODEL, lmdp.solve(nx.path_graph("ab")))


@pytest.mark.parametrize("skip_unknown", [False, True])
def test_one_path_of_squares_is_not_taken_for_many_paths(skip_unknown):
    model = lmdp.solve(lmdp.grid_world(3))
    with pytest.raises(DataError, match=r"pass \[path\]"):
        lmdp.group_posterior(model, [(0, 0), (0, 1)], skip_unknown=skip_unknown)


def test_a_grids_goals_need_their_groups():
    with pytest.raises(ModelError, match="map each group to its square"):
        lmdp.grid_world(3, goals=[(0, 0)])
