from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from graphirl import Transitions, lmdp
from graphirl.errors import DataError, ModelError

from support.worlds import dense, random_world, seeds


@given(seeds)
def test_no_policy_beats_the_optimal_one(seed):
    solution = lmdp.solve(random_world(seed, edge_costs=True))
    assert np.allclose(lmdp.evaluate(solution, solution.policy), solution.values)
    other = solution.passive * np.random.default_rng(seed).random(len(solution.passive))
    other /= other.groupby(level="source").transform("sum")
    assert (lmdp.evaluate(solution, other) >= solution.values - 1e-9).all(axis=None)


def test_value_of_a_deterministic_policy():
    graph = nx.DiGraph([("a", "a"), ("a", "b")])
    graph.nodes["a"]["cost"] = 1
    solution = lmdp.solve(graph, 0.9)
    values = lmdp.evaluate(solution, pd.Series({("a", "a"): 1.0}))
    assert values.loc["a", "all"] == pytest.approx((1 + np.log(2)) / 0.1)
    with pytest.raises(ModelError, match="does not sum to one at 'a'"):
        lmdp.evaluate(solution, pd.Series({("a", "a"): 0.7}))
    with pytest.raises(ModelError, match=r"graph lacks: \('b', 'a'\)"):
        lmdp.evaluate(solution, pd.Series({("b", "a"): 1.0}))


@given(seeds)
def test_visits_and_flows_are_sums_of_matrix_powers(seed):
    solution = lmdp.solve(random_world(seed), 0.5)
    moves = dense(solution.policy["a"], solution.states)
    after = [3 * np.linalg.matrix_power(moves, steps)[0] for steps in range(50)]
    discounted = sum(0.5**steps * share for steps, share in enumerate(after))
    assert np.allclose(lmdp.expected_visits(solution, {0: 3})["a"], discounted)
    assert np.allclose(lmdp.expected_visits(solution, {0: 3}, steps=4)["a"], sum(after[:5]))
    flows = dense(lmdp.expected_flows(solution, {0: 3}, steps=4)["a"], solution.states)
    assert np.allclose(flows.sum(axis=0), sum(after[1:5]))


def test_sampled_moves_follow_the_policy():
    solution = lmdp.solve(random_world(3))
    counts = lmdp.sample_moves(solution, 40_000).to_frame()
    shares = counts.pivot_table("count", ["source", "target"], "group") / 40_000
    assert (shares - solution.policy).abs().max(axis=None) < 4 * 0.5 / 200


def test_sampled_paths_match_expected_visits_and_stop_at_the_end():
    world = lmdp.grid_world(3, goals={"a": (2, 2)})
    world.nodes[2, 2]["terminal"] = True
    solution = lmdp.solve(world, 1)
    paths = lmdp.sample_paths(solution, 5000, steps=500, start=(0, 0))
    assert {path[-1] for path in paths["a"]} == {(2, 2)}
    seen = Counter(state for path in paths["a"] for state in path)
    expected = lmdp.expected_visits(solution, (0, 0))["a"].to_dict()
    assert {state: n / 5000 for state, n in seen.items()} == pytest.approx(expected, abs=0.04)
    assert paths == lmdp.sample_paths(solution, 5000, steps=500, start=(0, 0))


def test_score_is_the_mean_negative_log_policy():
    solution = lmdp.solve(random_world(0, edge_costs=True))
    log = Transitions.from_paths({"b": [[0, 0, 0, 1]], "a": [[0, 1]]})
    policy = np.log(solution.policy)
    total = 2 * policy.loc[(0, 0), "b"] + policy.loc[(0, 1)].sum()
    assert solution.score(log) == pytest.approx(-total / 4)


def test_score_skips_unknown_moves_only_on_request():
    solution = lmdp.solve(nx.path_graph(3))
    log = Transitions.from_paths([[1, 0, 2], [0, 9]])
    with pytest.raises(DataError, match=r"unknown state: 9.*skip_unknown=True"):
        solution.score(log)
    score = solution.score(log, skip_unknown=True)
    assert (score, score.scored, score.skipped) == (pytest.approx(np.log(2)), 1, 2)
    assert "2 moves skipped" in repr(score)
    with pytest.raises(DataError, match="unknown group: 'x'"):
        solution.score(Transitions.from_paths({"x": [[0, 1]]}), skip_unknown=True)


@pytest.mark.parametrize("start", [{(0, 0), (1, 1)}, np.ones(4)])
def test_several_starts_need_a_mapping(start):
    with pytest.raises(ModelError, match="start must be one state"):
        lmdp.expected_visits(lmdp.solve(lmdp.grid_world(2)), start)


def test_groups_may_be_booleans():
    graph = nx.DiGraph([(0, 1), (1, 0), (1, 1)])
    nx.set_node_attributes(graph, {0: {True: 1, False: 0}, 1: {True: 0, False: 2}}, "cost")
    solution = lmdp.solve(graph)
    assert np.allclose(lmdp.evaluate(solution, solution.policy), solution.values)
