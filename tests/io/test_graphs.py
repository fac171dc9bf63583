import networkx as nx
import pytest

from graphirl.errors import DataError, FileError, GraphIRLWarning
from graphirl.io import read_graph


@pytest.fixture
def read(tmp_path):
    def read(text, name="edges.csv", **options):
        (tmp_path / name).write_text(text)
        return read_graph(tmp_path / name, **options)

    return read


def test_an_edge_table_with_attributes(read):
    graph = read("From;To;Passive;note\n1;-2;0,5;\n-2;0;2;x\n", source="from", target="to")
    assert list(graph.edges(data=True)) == [
        (1, -2, {"passive": 0.5}),
        (-2, 0, {"passive": 2, "note": "x"}),
    ]


@pytest.mark.parametrize("odd", ["007", "12.0", "NA", "t", "+7", "-0"])
def test_one_id_that_is_no_plain_integer_keeps_all_as_text(read, odd):
    assert list(read(f"source,target\n7,{odd}\n")) == ["7", odd]


def test_ids_that_differ_by_a_decimal_point_are_pointed_out(read):
    with pytest.warns(GraphIRLWarning, match="'12.0'"):
        assert len(read("source,target\n12,12.0\n")) == 2


def test_no_edge_is_lost(read):
    assert read("source,target,length\na,b,1\na,b,2\n").size("length") == 3
    assert read("source,target\na,b\n", undirected=True).has_edge("b", "a")
    assert read("source,target,cost\na,b,1\nb,a,2\n", undirected=True).size("cost") == 3


def test_graphml_strings_come_back_typed(tmp_path):
    graph = nx.MultiDiGraph(gamma="0.9")
    graph.add_node(1, x="23.5", y="37", cost="2", terminal="False", name="12")
    graph.add_node(2, terminal="True")
    graph.add_edges_from([(1, 2, {"length": "4.5", "passive": "2"}), (1, 2, {"length": "1"})])
    nx.write_graphml(graph, tmp_path / "streets.graphml.gz")
    back = read_graph(tmp_path / "streets.graphml.gz")
    assert back.graph == {"gamma": 0.9}
    assert back.nodes[1] == {"x": 23.5, "y": 37, "cost": 2, "terminal": False, "name": "12"}
    assert back.nodes[2]["terminal"] is True
    assert list(back[1][2].values()) == [{"length": 4.5, "passive": 2}, {"length": 1}]


def test_bad_graphml(read):
    with pytest.raises(FileError, match="as GraphML"):
        read("<graphml", "cut.graphml")
    graph = nx.Graph()
    graph.add_node("a", cost="dear")
    with pytest.raises(DataError, match="'cost' of state 'a' is 'dear'"):
        read("\n".join(nx.generate_graphml(graph)), "dear.graphml")


def test_an_osmnx_file(public_data):
    graph = read_graph(public_data / "streets" / "athens.graphml.gz")
    assert graph.nodes[31179466]["x"] == 23.726682
    assert nx.number_strongly_connected_components(graph) == 33


def test_node_and_edge_tables_keep_their_columns(read, tmp_path):
    nodes = tmp_path / "nodes.csv"
    nodes.write_text("ID;Longitude;Latitude;shops;terminal\n1;8,5;47;3;\n2;9;48;;yes\n3;9;49;0;\n")
    graph = read('u,v,WKT\n1,2,"LINESTRING (8.5 47, 9 48)"\n', nodes=nodes, undirected=True)
    assert dict(graph.nodes(data=True)) == {
        1: {"x": 8.5, "y": 47, "shops": 3},
        2: {"x": 9, "y": 48, "terminal": True},
        3: {"x": 9, "y": 49, "shops": 0},
    }
    assert graph[2][1] == {"geometry": "LINESTRING (8.5 47, 9 48)"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("node,x,y\n1,0,0\n", "no row for 1 node of the graph: '2'"),
        ("node,x,y\n1,0,0\n2,0,1\n1,1,1\n", "row 3: '1' is listed twice"),
        ("node,x,y\n1,0,0\n2,,1\n", "'x', row 2: the cell is empty"),
        ("node,lon,breite\n1,0,0\n2,0,1\n", "one coordinate only"),
    ],
)
def test_bad_node_tables(read, tmp_path, rows, message):
    (tmp_path / "nodes.csv").write_text(rows)
    with pytest.raises(DataError, match=f"nodes.csv: .*{message}"):
        read("source,target\n1,2\n", nodes=tmp_path / "nodes.csv")
