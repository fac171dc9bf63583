import sys

import geopandas
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphirl import io, lmdp, plot
from graphirl.errors import ModelError

from support.towns import along, town


def test_a_change_between_two_series_survives_a_geopackage(tmp_path):
    graph = nx.convert_node_labels_to_integers(town(2))
    nx.set_edge_attributes(graph, "own", "change")
    before, after = along([1, 0], 7), along([1, 3, 2, 0], 7)
    frame = io.to_geodataframe(after, graph=graph, baseline=before, closed=[(1, 0)])
    frame.to_file(tmp_path / "change.gpkg")
    frame = geopandas.read_file(tmp_path / "change.gpkg").set_index(["source", "target"])
    assert frame.crs == "EPSG:32629"
    assert len(frame) == 8 and set(frame["graph_change"]) == {"own"}
    assert frame.query("change != 0")["change"].to_dict() == {(1, 0): -7} | after.to_dict()
    assert frame.query("closed").index.tolist() == [(1, 0)]
    for (source, _), line in frame.geometry.items():
        assert len(line.coords) == 3
        assert line.coords[0] == pytest.approx(
            [graph.nodes[source][axis] for axis in "xy"], abs=1e-3
        )


def test_a_model_gives_edges_and_states_by_group():
    graph = town(3)
    nx.set_node_attributes(graph, {at: {"a": at[0], "b": at[1]} for at in graph}, "cost")
    model = lmdp.solve(graph, 0.9)
    edges, flows = io.to_geodataframe(model, (1, 1)), lmdp.expected_flows(model, (1, 1))
    assert list(zip(edges.source, edges.target, strict=True)) == flows.index.tolist()
    assert np.allclose(edges[["flow_a", "flow_b"]], flows)
    assert edges["flow"].sum() == pytest.approx(2 / (1 - 0.9))
    assert set(edges["measure"]) == {"discounted moves (γ = 0.9)"}
    states = io.to_geodataframe(model, states=True)
    assert states["cost_b"].tolist() == [at[1] for at in states["state"]]
    assert states.geometry.x.tolist() == [graph.nodes[at]["x"] for at in states["state"]]


def test_models_on_different_graphs_keep_every_edge_and_its_course():
    graph = town(3)
    before = lmdp.solve(graph)
    graph.remove_node((1, 1))
    frame = io.to_geodataframe(lmdp.solve(graph), baseline=before, steps=3)
    assert (len(frame), frame["closed"].sum(), frame.crs) == (24, 8, "EPSG:32629")
    assert (frame.count_coordinates() == 3).all()


def test_a_table_by_state_becomes_points():
    zones = pd.Series({(1, 1): "centre", (0, 0): "port"}, name="zone")
    frame = io.to_geodataframe(zones, graph=town(2), states=True).dropna()
    assert dict(zip(frame["state"], frame["zone"], strict=True)) == zones.to_dict()
    with pytest.raises(ModelError, match="needs x and y"):
        io.to_geodataframe(zones, graph=nx.grid_2d_graph(2, 2), states=True)


@pytest.mark.parametrize(
    ("package", "function"), [("geopandas", io.to_geodataframe), ("folium", plot.interactive)]
)
def test_a_missing_extra_comes_with_its_command(monkeypatch, package, function):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=r"pip install 'graphirl\[maps\]'"):
        function(along([1, 0], 7), graph=nx.convert_node_labels_to_integers(town(2)))
