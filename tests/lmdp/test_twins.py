import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphirl import lmdp
from graphirl.errors import ModelError

from support.worlds import random_world, seeds


@given(seeds, st.booleans())
def test_theorem_1_every_lmdp_has_a_twin_without_costs(seed, edge_costs):
    model = lmdp.solve(random_world(seed, edge_costs=edge_costs))
    twin = lmdp.solve(lmdp.zero_cost_twin(model, group="b").to_networkx())
    assert np.allclose(twin.policy, model.policy)
    assert np.allclose(twin.costs["b"], 0)
    assert np.allclose(twin.passive, model.policy["b"])


@given(seeds)
def test_any_shift_keeps_the_policy(seed):
    model = lmdp.solve(random_world(seed, edge_costs=True))
    offsets = pd.Series(np.random.default_rng(seed).normal(0, 3, len(model.states)), model.states)
    twin = lmdp.solve(lmdp.shift(model, offsets).to_networkx())
    assert np.allclose(twin.policy, model.policy)
    assert np.allclose(twin.values, model.values.add(offsets, axis=0))


def test_two_state_example_has_the_papers_parameters():
    first, second = lmdp.two_state_example(stay=0.3, value=2, factor=5, gamma=0.9)
    second = lmdp.solve(second.to_networkx())
    assert second.passive[1, 1] == pytest.approx(0.3 / (5 - 0.3 * 5 + 0.3))
    assert second.values.loc[1, "all"] == pytest.approx(2 - np.log(5) / 0.9)
    assert np.allclose(first.policy, second.policy)


def test_bad_requests():
    model = lmdp.solve(random_world(0))
    with pytest.raises(ModelError, match="pass group="):
        lmdp.zero_cost_twin(model)
    with pytest.raises(ModelError, match="unknown state: 'x'"):
        lmdp.shift(model, {"x": 1})


@pytest.mark.parametrize("edge_cost", [{}, {"cost": 2}])
def test_passive_probabilities_too_small_for_a_float_survive_as_a_graph(edge_cost):
    world = lmdp.grid_world(3)
    world.edges[(0, 0), (0, 1)].update(edge_cost)
    model = lmdp.solve(world)
    twin = lmdp.shift(model, {(1, 1): 1e4})
    again = lmdp.solve(twin.to_networkx())
    assert np.allclose(again.policy, model.policy)
    assert np.allclose(again.values, twin.values)


def test_offsets_need_their_states():
    with pytest.raises(ModelError, match="map states to numbers"):
        lmdp.shift(lmdp.solve(lmdp.grid_world(2)), [1, 2, 3, 4])
