import json
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphirl import Transitions, io, irl, lmdp, load, save
from graphirl.errors import DataError, GraphIRLWarning, ModelError

from support.worlds import random_world, seeds


def two_ways(gamma=1):
    graph = nx.DiGraph(map(tuple, ["Oa", "aD", "Ob", "bD", "ax", "xD"]))
    nx.set_node_attributes(graph, {"O": 1, "a": 1, "b": 1, "x": 30, "D": 0}, "cost")
    graph.nodes["D"]["terminal"] = True
    for number, state in enumerate(graph):
        graph.add_node(state, x=10.01 + number / 70, y=50.01 + number**2 / 300)
    return lmdp.solve(graph, gamma)


@pytest.fixture(params=[0, 0.9, 1])
def cut(request):
    """Both ways out of a are closed, which strands it."""
    return two_ways(request.param).changed(close=[("a", "D"), ("a", "x")])


def test_closing_an_unused_edge_changes_nothing():
    before = two_ways()
    after = before.changed(close=[("a", "x")])
    assert after.policy.loc["O", "all"].to_dict() == pytest.approx({"a": 1 / 3, "b": 2 / 3})
    assert after.passive.equals(before.passive)
    assert before.edge_costs.to_numpy().max() == 0


@given(seeds)
def test_a_change_reweighs_the_routes(seed):
    """Without a discount, a route's chance is its passive one times exp(−cost), normalised."""
    rng = np.random.default_rng(seed)
    graph = nx.complete_graph(6).to_directed()
    graph.remove_edges_from([(a, b) for a, b in graph.edges if a > b])
    graph.nodes[5]["terminal"] = True
    inner = [edge for edge in graph.edges if edge != (0, 5)]
    close = [edge for edge in inner if rng.random() < 0.4]
    costs = {place: rng.normal() for place in [*inner, *graph] if rng.random() < 0.5}
    expected = dict.fromkeys(graph.edges, 0.0)
    for route in nx.all_simple_edge_paths(graph, 0, 5):
        paid = sum(costs.get((a, b), 0) + costs.get(a, 0) + math.log(5 - a) for a, b in route)
        for edge in route:
            expected[edge] += math.exp(-paid) * set(route).isdisjoint(close)
    total = sum(weight for (a, _), weight in expected.items() if a == 0)
    flows = lmdp.expected_flows(lmdp.solve(graph, 1).changed(close=close, costs=costs), {0: total})
    assert flows["all"].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("method", irl.METHODS)
def test_a_fit_takes_tolls_by_group_and_for_all(method):
    fit = irl.fit(lmdp.sample_moves(lmdp.solve(lmdp.grid_world(3)), 20), method=method)
    assert np.allclose(fit.changed().policy, fit.policy)
    east, south, first = ((1, 1), (1, 2)), ((1, 1), (2, 1)), fit.groups[0]
    after = fit.changed(costs={east: 2, south: {first: 1}, (0, 0): {first: -3}})
    assert type(after) is lmdp.Solution
    added = (after.edge_costs - fit.edge_costs).stack().round(9)
    assert added[added != 0].to_dict() == {(*south, first): 1} | {(*east, g): 2 for g in fit.groups}
    assert after.costs.loc[(0, 0), first] == pytest.approx(fit.costs.loc[(0, 0), first] - 3)


def test_nobody_enters_or_leaves_a_stranded_state(cut):
    assert cut.values["all"].map(math.isinf).to_dict() == {s: s == "a" for s in "OaDbx"}
    assert cut.policy.loc["O", "all"].to_dict() == {"a": 0, "b": 1}
    assert not cut.policy.loc["a", "all"].any()
    assert not cut.actions.isna().any(axis=None)
    assert np.allclose(lmdp.evaluate(cut, cut.policy), cut.values)
    assert lmdp.evaluate(cut, cut.passive)["all"].map(math.isinf).sum() == 2
    assert lmdp.expected_visits(cut).loc["a", "all"] == 0
    assert lmdp.forecast(cut, ["a"], steps=2)["a"] == 1
    assert lmdp.most_likely_route(cut, "O", "D") == ["O", "b", "D"]
    assert "a" not in lmdp.sample_moves(cut, 5).to_frame()[["source", "target"]].to_numpy()
    assert all("a" not in path for path in lmdp.sample_paths(cut, 30, steps=4)["all"])
    assert np.allclose(lmdp.shift(cut, {"b": 2}).policy, cut.policy)


def test_trips_from_a_stranded_state_are_counted_in_a_warning(cut):
    with pytest.warns(GraphIRLWarning, match=r"from 'a'.*\(3 of 10\) make no moves"):
        flows = lmdp.expected_flows(cut, {"O": 7, "a": 3}, steps=5)["all"]
    assert flows[flows > 0].to_dict() == {("O", "b"): 7, ("b", "D"): 7}
    with pytest.warns(GraphIRLWarning, match="make no moves"):
        assert lmdp.sample_paths(cut, 1, steps=4, start="a") == {"all": [["a"]]}


def test_a_closed_move_is_impossible(cut):
    assert cut.score(Transitions.from_paths([list("ObD")])) == 0
    assert cut.score(Transitions.from_paths([list("aD")])) == math.inf
    assert lmdp.path_log_likelihood(cut, [list("OaD")]).iloc[0, 0] == -math.inf
    with pytest.raises(DataError, match="infinite cost"):
        lmdp.group_posterior(cut, [list("OaD")])
    with pytest.raises(ModelError, match="stranded"):
        lmdp.zero_cost_twin(cut)


def test_infinite_costs_survive_every_round_trip(cut, tmp_path):
    cut = cut.changed(costs={"x": math.inf})
    save(cut, tmp_path / "cut.graphirl")
    for again in (load(tmp_path / "cut.graphirl"), lmdp.solve(cut.to_networkx())):
        for name in ("values", "costs", "edge_costs", "policy"):
            assert np.allclose(getattr(again, name), getattr(cut, name))
    io.write_geojson(cut, tmp_path / "cut.geojson")
    features = json.loads((tmp_path / "cut.geojson").read_text())["features"]
    assert features[1]["properties"]["value_all"] is None
    io.write_graphml(cut, tmp_path / "cut.graphml")
    assert nx.read_graphml(tmp_path / "cut.graphml").nodes["a"]["value_all"] == math.inf


@given(seeds, st.sampled_from([0, 0.9]))
def test_no_closure_gives_nan(seed, gamma):
    before, rng = (
        lmdp.solve(random_world(seed, edge_costs=True), gamma),
        np.random.default_rng(seed),
    )
    close = [edge for edge in before.passive.index if rng.random() < 0.5]
    after = before.changed(close=close, costs={before.states[0]: {"a": math.inf}})
    assert (after.values >= before.values - 1e-9).all(axis=None)
    sums = after.policy.groupby(level="source").sum()
    assert np.allclose(sums, np.isfinite(after.values.loc[sums.index]))


def test_parallel_edges_close_one_by_one():
    graph = nx.MultiDiGraph([(0, 1, {"cost": math.inf}), (0, 1), (0, 2)])
    assert lmdp.solve(graph).policy["all"].tolist() == pytest.approx([1 / 3, 2 / 3])
    graph.edges[0, 1, 1]["cost"] = math.inf
    assert lmdp.solve(graph).policy["all"].tolist() == [0, 1]


def test_both_directions_of_a_street_to_a_terminal_state_can_be_listed():
    graph = nx.cycle_graph(3)
    graph.nodes[0]["terminal"] = True
    after = lmdp.solve(graph, 1).changed(close=[[0, 1], [1, 0]])
    assert after.policy.loc[1, "all"].to_dict() == {0: 0, 2: 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"close": ("O", "a")}, "'O' is a state"),
        ({"close": "Oa"}, "list of .source, target. pairs"),
        ({"close": [("a", "O")]}, r"\('a', 'O'\) in close; it runs only the other way"),
        ({"close": [("O", "q")]}, "unknown state: 'q'"),
        ({"close": [("O", "a", 0)]}, "must list .source, target. pairs"),
        ({"costs": [("O", "a")]}, "must map"),
        ({"costs": {"q": 1}}, "unknown state: 'q'"),
        ({"costs": {("O", "D"): 1}}, "lacks the edge"),
        ({"costs": {"O": {"vans": 1}}}, "unknown group: 'vans'"),
        ({"costs": pd.Series({("O", "a"): np.nan})}, r"at \('O', 'a'\) must be a number"),
        ({"costs": {"O": -math.inf}}, "must be a number"),
        ({"costs": {"O": "2"}}, "must be a number"),
    ],
)
def test_bad_changes_are_named(change, message):
    with pytest.raises(ModelError, match=message):
        two_ways().changed(**change)


def test_a_label_that_is_a_state_and_an_edge_is_refused():
    with pytest.raises(ModelError, match="both a state and an edge"):
        lmdp.solve(nx.path_graph([0, 1, (0, 1)])).changed(costs={(0, 1): 1})


def test_flows_say_whether_they_are_discounted():
    model = two_ways(0.9)
    for table in (lmdp.expected_flows(model), lmdp.compare_flows(model, model)):
        assert table.attrs == {"discount": 0.9, "measure": "discounted moves (γ = 0.9)"}
    assert "discounted visits" in lmdp.expected_visits(model).attrs["measure"]
    for table in (lmdp.expected_flows(model, steps=3), lmdp.expected_flows(two_ways())):
        assert table.attrs["discount"] == 1
        assert "discounted" not in table.attrs["measure"]
    with pytest.warns(GraphIRLWarning, match="by 0.9 before and by 1 after"):
        lmdp.compare_flows(model, two_ways())
