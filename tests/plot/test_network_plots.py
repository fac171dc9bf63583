from itertools import combinations

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from graphirl import bn, plot
from graphirl.errors import DataError, LimitError, ModelError

from support.networks import graph_of, ride_graph

COIN = bn.Discrete([0, 1], [0.5, 0.5])


@pytest.fixture(scope="module")
def ride():
    return bn.HybridNetwork(ride_graph())


def chain(length):
    graph = nx.path_graph(length, nx.DiGraph)
    for n in graph:
        sticky = bn.Discrete([0, 1], lambda p, n=n: [0.1, 0.9] if p[n - 1] else [0.9, 0.1])
        graph.nodes[n]["distribution"] = sticky if n else COIN
    return bn.HybridNetwork(graph)


def patches(ax, kind):
    return [patch for patch in ax.patches if isinstance(patch, kind)]


def test_parents_stand_above_children_and_boxes_keep_apart():
    graph = nx.DiGraph(sorted(edge) for edge in nx.gnm_random_graph(30, 45, seed=0).edges)
    nx.set_node_attributes(graph, COIN, "distribution")
    [ax] = plot.network(bn.HybridNetwork(graph)).axes
    height = {int(text.get_text()): text.get_position()[1] for text in ax.texts}
    assert all(height[parent] > height[child] for parent, child in graph.edges)
    assert len(patches(ax, FancyArrowPatch)) == 45
    boxes = [box.get_bbox() for box in patches(ax, FancyBboxPatch)]
    assert len(boxes) == len(graph)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_kinds_evidence_and_interventions_show(ride):
    season, temp, _ = patches(plot.network(ride).axes[0], FancyBboxPatch)
    assert season.get_facecolor() != temp.get_facecolor()
    [ax] = plot.network(ride, {"temp": bn.Interval(5)}, do={"ride": "no"}).axes
    assert [text.get_text() for text in ax.texts] == ["season", "temp\n≥ 5", "ride\n= no"]
    assert [arc.get_linestyle() for arc in patches(ax, FancyArrowPatch)] == ["-", "--"]


def test_panels_hold_the_answers(ride):
    evidence = {"ride": "yes"}
    season, temp = plot.posteriors(ride, evidence).axes
    widths = [bar.get_width() for bar in season.patches]
    assert widths == pytest.approx([0.5, 0.5, *ride.query("season", evidence)])
    x, y = temp.lines[0].get_data()
    assert np.allclose(y, ride.query("temp", evidence).pdf(x))


def test_a_large_network_shows_what_changes_most():
    figure = plot.posteriors(chain(30), {29: 1})
    assert [ax.get_title() for ax in figure.axes] == [str(n) for n in range(28, 4, -1)]
    assert "Of 29 variables, the 24 that change most" in figure.get_suptitle()


def test_given_axes_are_used(ride):
    figure, (left, right) = plt.subplots(1, 2)
    assert plot.network(ride, variables=["temp", "ride"], ax=left) is figure
    assert plot.posteriors(ride, {"ride": "no"}, "temp", ax=right) is figure
    assert (len(left.texts), len(right.lines)) == (2, 1)
    with pytest.raises(ModelError, match="one variable"):
        plot.posteriors(ride, ax=right)


@pytest.mark.parametrize("draw", [plot.network, plot.posteriors])
def test_labels_stay_text(draw):
    label = r"$\nonsense{$"
    odd = bn.Discrete([label, "_b"], [0.5, 0.5])
    figure = draw(bn.HybridNetwork(graph_of([], **{label: odd})), {label: {label}})
    figure.canvas.draw()
    assert any(label in text.get_text() for text in figure.findobj(plt.Text))


@pytest.mark.parametrize("draw", [plot.network, plot.posteriors])
def test_bad_requests_are_refused(draw, ride):
    with pytest.raises(ModelError, match="HybridNetwork"):
        draw(ride_graph())
    with pytest.raises(DataError, match="spring"):
        draw(ride, {"season": "spring"})
    with pytest.raises(LimitError, match="251"):
        draw(chain(251), variables=range(251))
