import networkx as nx
import numpy as np
import pytest
from matplotlib.collections import PathCollection

from graphirl import Transitions, irl, plot


@pytest.fixture(scope="module")
def fit():
    """Trips in one corner of a town of 400 crossings."""
    rng, town = np.random.default_rng(0), nx.grid_2d_graph(20, 20)
    for (x, y), data in town.nodes(data=True):
        data["x"], data["y"] = 100 * np.array([x, y]) + rng.uniform(-9, 9, 2)
    east = [[(x, y) for x in range(8)] for y in range(8)]
    north = [[(x, y) for y in range(8)] for x in range(8)]
    return irl.fit(Transitions.from_paths({"east": 5 * east, "north": 5 * north}, town))


@pytest.mark.parametrize("draw", [plot.values, plot.costs, plot.policy, plot.flows])
def test_the_view_is_of_the_logged_states_and_says_so(fit, draw):
    figure = draw(fit)
    low, high = figure.axes[0].get_xlim()
    assert low < -9 and 709 < high < 800
    assert "64 of 400 states" in figure.get_supxlabel()


def test_values_are_drawn_relative_to_the_groups_median(fit):
    figure = plot.values(fit, group="east")
    [dots] = [marks for marks in figure.axes[0].collections if isinstance(marks, PathCollection)]
    logged = np.array([value for state, value in fit.values["east"].items() if max(state) < 8])
    assert dots.get_array().tolist() == pytest.approx(logged - np.median(logged))
    assert "median" in figure.axes[-1].get_ylabel()
