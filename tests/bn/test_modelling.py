"""Models and questions as people write them, against closed forms."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

from graphirl import bn

from support.networks import graph_of, ride_graph


def pair(parent, child, **settings):
    return bn.HybridNetwork(graph_of([("x", "y")], x=parent, y=child), **settings)


@pytest.mark.parametrize(("centre", "scale"), [(1.7e9, 60), (1.7e9, 0.01), (1.7e12, 1000)])
def test_accuracy_does_not_depend_on_the_origin(centre, scale):
    prior = bn.Continuous(stats.norm(centre, scale))
    net = pair(prior, bn.Continuous(lambda p: stats.norm(p["x"], scale / 3)))
    posterior = net.query("x", {"y": centre + scale})
    assert net.errors.max() < 2e-3
    assert (posterior.mean() - centre) / scale == pytest.approx(0.9, abs=1e-3)
    assert posterior.std() / scale == pytest.approx(0.1**0.5, rel=5e-3)
    deadline = centre + scale
    late = pair(prior, bn.Discrete([0, 1], lambda p: [p["x"] <= deadline, p["x"] > deadline]))
    assert late.query("y")[1] == pytest.approx(stats.norm.sf(1), abs=1e-4)


def test_an_edge_that_follows_a_parent_gets_more_split_points():
    net = pair(bn.Continuous(stats.uniform()), bn.Continuous(lambda p: stats.uniform(0, p["x"])))
    assert net.errors["y"] < 0.01
    assert net.query("x", {"y": 0.3}).mean() == pytest.approx(0.7 / -np.log(0.3), abs=2e-3)


@pytest.mark.parametrize(
    "chances",
    [
        lambda p: softmax(p["x"] * np.array([1, 0, -2]), axis=-1),
        lambda p: softmax(np.stack([p["x"], 0 * p["x"], -2 * p["x"]], axis=-1), axis=-1),
        lambda p: softmax([p["x"], 0 * p["x"], -2 * p["x"]], axis=0),
        lambda p: softmax(np.outer([1, 0, -2], p["x"]), axis=0),
    ],
)
def test_states_may_run_along_either_axis_even_of_a_square_table(chances):
    net = pair(bn.Continuous(stats.uniform(), splits=[0.5]), bn.Discrete(list("abc"), chances))
    assert net.query("y", {"x": 0.5}).tolist() == pytest.approx(softmax([0.5, 0, -1]))


def test_a_bernoulli_child_may_have_boolean_states():
    toss = bn.Discrete([False, True], lambda p: stats.bernoulli(p["x"]))
    net = pair(bn.Continuous(stats.beta(2, 3)), toss)
    assert net.query("x", {"y": True}).mean() == pytest.approx(0.5, abs=1e-3)


def test_numpy_and_pandas_containers_ask_the_same_questions():
    net = bn.HybridNetwork(ride_graph())
    expected = net.query(["season", "ride"], {"temp": 12})
    assert net.query(pd.Index(["season", "ride"]), {"temp": np.array(12.0)}).equals(expected)
    assert net.log_evidence({"season": {"winter": 0}.keys()}) == pytest.approx(np.log(0.5))


def test_copies_of_a_network_give_its_answers():
    net = bn.HybridNetwork(ride_graph())
    expected = net.query("temp", {"ride": "yes"}).mean()
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert twin.marginals({"ride": "yes"})["temp"].mean() == pytest.approx(expected)


@pytest.mark.parametrize("basis", ["spline", "mop", "mte"])
def test_weighting_draws_within_an_interval(basis):
    net, seen = bn.HybridNetwork(ride_graph(), basis=basis), {"temp": bn.Interval(10, 10.001)}
    draws = net.likelihood_weighting(seen, n=2000)
    assert draws.samples.temp.between(10, 10.001).all()
    assert draws.effective_size > 1000
    estimate, error = draws.estimate("season").loc["winter"]
    heights = stats.norm([3, 22], 5).pdf(10)
    assert estimate == pytest.approx(heights[0] / heights.sum(), abs=4 * error)
    assert draws.log_evidence == pytest.approx(np.log(heights.mean() / 1000), abs=0.07)


def test_weighting_reaches_a_far_upper_tail():
    net, seen = bn.HybridNetwork(ride_graph()), {"temp": bn.Interval(45)}
    draws = net.likelihood_weighting(seen, do={"season": "winter"}, n=2000)
    estimate, error = draws.estimate("temp").loc["mean"]
    exact = net.query("temp", seen, do={"season": "winter"})
    assert estimate == pytest.approx(exact.mean(), abs=4 * error)
    assert draws.log_evidence == pytest.approx(net.log_evidence(seen, do={"season": "winter"}))


def test_weighting_draws_among_rare_states_that_some_parents_rule_out():
    rows = {0: [1, 0, 0], 1: [1 - 4e-9, 1e-9, 3e-9]}
    net = pair(bn.Discrete([0, 1], [0.5, 0.5]), bn.Discrete(list("abc"), lambda p: rows[p["x"]]))
    draws = net.likelihood_weighting({"y": {"b", "c"}}, n=2000)
    estimate, error = draws.estimate("y").loc["c"]
    assert estimate == pytest.approx(0.75, abs=4 * error)
    assert draws.estimate("x").estimate.tolist() == pytest.approx([0, 1])
    assert draws.log_evidence == pytest.approx(np.log(2e-9), abs=0.1)
