import html
import json
import re

import networkx as nx
import pandas as pd
import pyproj
import pytest

from graphirl import lmdp, plot
from graphirl.errors import ModelError

from support.towns import along, town


def features(page):
    """The features with tooltips, as the saved page holds them."""
    layers = re.findall(r"geo_json_\w+_add\((\{.*\})\);", page.get_root().render())
    found = [feature for layer in layers for feature in json.loads(layer)["features"]]
    return [feature for feature in found if feature["properties"]["tip"]]


def test_each_band_lies_on_its_street_in_degrees_with_its_numbers():
    graph = nx.convert_node_labels_to_integers(town(2))
    before, after = along([1, 0], 1200), along([1, 3, 2, 0], 1200)
    bands = features(plot.interactive(after, graph=graph, baseline=before, closed=[(1, 0)]))
    tips = {html.unescape(band["properties"]["tip"]): band for band in bands}
    band = tips["1 → 0<br>trips: 1,200 → 0 (-1,200), closed<br>the other way: 0 → 0 (+0)"]
    assert len(tips) == 4
    to_metres = pyproj.Transformer.from_crs("EPSG:4326", "EPSG:32629", always_xy=True)
    x, y = to_metres.transform(*band["geometry"]["coordinates"][0])
    # Heading south, the kerb is 3 m to the west.
    assert [x + 3, y] == pytest.approx([graph.nodes[1]["x"], graph.nodes[1]["y"]], abs=1)


def test_labels_stay_text():
    label = '</script><img src=x>`${1}` {{7*191}} \\ "é\u2028'
    graph = nx.relabel_nodes(town(2), {(0, 0): label})
    nx.set_edge_attributes(graph, label, "name")
    flows = pd.DataFrame({name: along([label, (0, 1)], 3) for name in (label, "other")})
    flows.attrs["measure"] = label
    page = plot.interactive(flows, graph=graph, zones={label: label}, closed=[(label, (0, 1))])
    text = page.get_root().render()
    assert not any(code in text for code in ("<img", "${1}", "{{7", "1337"))
    assert html.unescape(features(page)[-1]["properties"]["tip"]).count(label) == 3


def test_a_map_without_tiles_asks_for_none():
    model = lmdp.solve(town(3))
    assert "tileLayer" in plot.interactive(model).get_root().render()
    assert "tileLayer" not in plot.interactive(model, tiles=None).get_root().render()


def test_coordinates_must_lie_on_earth():
    graph = town(3)
    del graph.graph["crs"]
    with pytest.raises(ModelError, match="not degrees"):
        plot.interactive(lmdp.solve(graph))
    with pytest.raises(ModelError, match="needs x and y"):
        plot.interactive(lmdp.solve(nx.path_graph(2)))
