"""Intent with a route model for the path, against enumeration of the routes."""

from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphirl
from graphirl import bn, intent, routes
from graphirl.errors import DataError, ModelError

from support.route_worlds import chances_to, enumerate_routes, grid_town

GRAPH = nx.DiGraph(["oa", "ob", "ab", "ap", "aq", "bq", "br", "qr"])
ZONES = {"p": "west", "q": "west", "r": "east"}


@pytest.fixture(scope="module")
def model():
    rows = [("am", "west")] * 30 + [("am", "east")] * 10 + [("pm", "east")] * 40
    network = bn.fit(pd.DataFrame(rows, columns=["when", "group"]), [("when", "group")])
    return intent.Model(routes.Model(GRAPH, {"constant": 0.7}), network, zones=ZONES)


@pytest.mark.parametrize("steps", [1, 2])
def test_posterior_and_forecast_agree_with_enumeration(model, steps, tmp_path):
    weights, known = enumerate_routes(GRAPH, "o", lambda *_: 0.7), {"when": "am"}
    prior, zones, places = model.network.query("group", known), Counter(), Counter()
    for end, zone in ZONES.items():
        for route, chance in chances_to(weights, end).items():
            if route[:2] == ("o", "a"):
                joint = prior[zone] / (2 if zone == "west" else 1) * chance
                zones[zone] += joint
                places[route[: 2 + steps][-1]] += joint
    graphirl.save(model, tmp_path / "model")
    for copy in model, graphirl.load(tmp_path / "model"):
        assert copy.query(["o", "a"], known)["west"] == pytest.approx(zones["west"] / zones.total())
    expected = {state: chance / places.total() for state, chance in places.items()}
    ahead = model.forecast(["o", "a"], known, steps=steps)
    assert ahead[ahead > 0].to_dict() == pytest.approx(expected)
    moves = model.predict_moves([["o"], ["o", "a"]], pd.DataFrame([known] * 2), steps=steps)
    assert moves[moves.trip == 1].set_index("state").probability.to_dict() == pytest.approx(
        expected
    )


def test_unknown_moves_are_refused_or_skipped(model):
    with pytest.raises(DataError, match="no edge joins"):
        model.predict_proba([["o", "r"]])
    found = model.predict_proba([["o", "?", "a", "p"], ["p", "b", "r"]], skip_unknown=True)
    assert found["west"].tolist() == pytest.approx([1, 0])
    assert found.attrs["skipped"] == 3
    with pytest.raises(ModelError, match="needs zones"):
        intent.Model(model.movement, model.network)


def test_fit_with_zones_learns_from_context_and_path():
    town = grid_town(5)
    zones = {state: "west" if state < 10 else "east" for state in town}
    truth = routes.Model(town, {"length": 0.02, "u_turn": 3})
    paths = truth.sample_routes({(o, d): 12 for o in (10, 12, 14) for d in (1, 3, 21, 23)}, seed=0)
    rng, rows = np.random.default_rng(0), []
    for trip, path in enumerate(paths):
        fare = "cash" if rng.random() < (0.9 if path[-1] < 10 else 0.1) else "card"
        rows += [(trip, time, state, fare) for time, state in enumerate(path)]
    visits = pd.DataFrame(rows, columns=["trip", "time", "state", "fare"])
    model = intent.fit(visits, town, ["fare"], zones=zones)
    assert isinstance(model.movement, routes.Model)
    assert model.weight > 0.6
    assert model.query([12], {"fare": "cash"})["west"] > 0.75
    assert model.query([12, 17, 22], {"fare": "cash"})["east"] > 0.75
    assert intent.fit(visits, town, ["fare"], zones=zones, movement=truth).movement is truth
