"""Replace a node in `to_networkx()`, and build again."""

import copy
import pickle

import numpy as np
import pytest
from scipy import stats

from graphirl import bn, load, motbf, save
from graphirl.errors import GraphIRLWarning

from support.hard_cases import model


def network(y=lambda p: stats.norm(2 * p["x"], 1)):
    return bn.HybridNetwork(model(x=stats.norm(10, 1), y=(y, "x"), z=("norm(y, 1)", "y")))


def moved(graph, mean=20):
    graph.nodes["x"]["distribution"] = bn.Continuous(stats.norm(mean, 1))
    return bn.HybridNetwork(graph)


@pytest.mark.parametrize("copied", [lambda graph: graph, copy.deepcopy])
def test_children_follow_an_edited_parent(copied):
    graph = copied(network().to_networkx())
    assert isinstance(graph.nodes["y"]["distribution"].density, motbf.Conditional)
    edited = moved(graph)
    for refine in (True, False):
        assert edited.query("z", refine=refine).mean() == pytest.approx(40, abs=0.01)
    assert moved(edited.to_networkx(), -5).query("y").mean() == pytest.approx(-10, abs=0.01)


def test_a_saved_formula_follows_too_but_a_lone_table_warns(tmp_path):
    path = tmp_path / "net.graphirl"
    save(network("norm(2 * x, 1)"), path)
    assert moved(load(path).to_networkx()).query("y").mean() == pytest.approx(40, abs=0.01)
    save(network(), path)
    for graph in (load(path).to_networkx(), pickle.loads(pickle.dumps(network().to_networkx()))):
        assert moved(graph.copy(), 10.2).query("y").mean() == pytest.approx(20.4, abs=0.01)
        with pytest.warns(GraphIRLWarning, match="'y' has only a table, made for 'x' from 4"):
            moved(graph)


def test_a_learned_table_warns_only_once_a_parent_leaves_its_range():
    graph = bn.fit(network().sample(300)[["x", "y"]], [("x", "y")]).to_networkx()
    bn.HybridNetwork(graph)
    with pytest.warns(GraphIRLWarning, match="'y' has only a table"):
        moved(graph)


def test_an_unedited_graph_keeps_its_tables_and_other_settings_make_new_ones():
    net = bn.HybridNetwork(model(x=stats.norm(), y=("norm(x, 1)", "x")), basis="mop")
    same, other = (bn.HybridNetwork(net.to_networkx(), **own) for own in ({}, {"basis": "mte"}))
    assert np.array_equal(same.conditional("y").coefficients, net.conditional("y").coefficients)
    assert isinstance(other.conditional("y").head, motbf.MTE)
