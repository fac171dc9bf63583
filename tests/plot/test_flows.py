import networkx as nx
import numpy as np
import pytest
from matplotlib.collections import PolyCollection

from graphirl import lmdp, plot
from graphirl.errors import ModelError


def fork(**passive):
    graph = nx.DiGraph()
    graph.add_node("home", x=0, y=0)
    for state, weight in passive.items():
        graph.add_node(state, x={"east": 7, "west": -3}[state], y=0)
        graph.add_edge("home", state, passive=weight)
    return lmdp.solve(graph)


def bands(figure):
    figure.canvas.draw()
    return next(c for c in figure.axes[0].collections if isinstance(c, PolyCollection))


def test_a_band_widens_with_its_flow_and_keeps_right():
    drawn = bands(plot.flows(fork(east=3, west=1), {"home": 8}))
    assert drawn.get_array().tolist() == pytest.approx([2, 6])
    west, east = (path.vertices[:, 1] for path in drawn.get_paths())
    assert east.min() < 0 < west.max()
    assert np.ptp(east) / np.ptp(west) == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("after", [{"west": 1}, {"west": 1, "east": 0}])
def test_gains_losses_and_closures_are_drawn(after):
    figure = plot.flows(fork(**after), {"home": 8}, baseline=fork(east=3, west=1))
    assert sorted(bands(figure).get_array()) == pytest.approx([-6, 6])
    assert figure.axes[0].collections[0].get_offsets().tolist() == [[3.5, 0]]
    assert "closed" in figure.get_supxlabel()


def test_rounding_is_not_drawn_as_a_change():
    before = lmdp.solve(lmdp.grid_world(4, unevenness=1))
    figure = plot.flows(lmdp.solve(before.to_networkx()), baseline=before)
    assert not bands(figure).get_paths()
    assert figure.get_supxlabel() == "No flow changes."


def test_waiting_at_a_goal_does_not_set_the_scale():
    model = lmdp.solve(nx.DiGraph([("home", "goal"), ("goal", "goal")]))
    figure = plot.flows(model, "home", steps=500)
    assert bands(figure).norm.vmax == 1
    assert "capped" in figure.get_supxlabel()


def test_a_baseline_must_be_a_model():
    with pytest.raises(ModelError, match="not Graph"):
        plot.flows(fork(east=1), baseline=nx.Graph())
