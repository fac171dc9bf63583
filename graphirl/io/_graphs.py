"""Read a state graph from an edge table or from GraphML."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from graphirl.errors import DataError, FileError
from graphirl.io._files import PathLike, cause, format_suffix, reading
from graphirl.io._ids import id_labels
from graphirl.io._tables import naming, read_table

_EDGE_NUMBERS = ("passive", "cost", "length")
_NUMBERS = (*_EDGE_NUMBERS, "x", "y", "lon", "lat", "gamma")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def read_graph(
    path: PathLike,
    *,
    source: str = "source",
    target: str = "target",
    undirected: bool = False,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> nx.Graph:
    """Read a graph from GraphML or from a table of edges; either may be gzipped.

    States are integers if every id is a plain integer, and text otherwise.

    Parameters
    ----------
    path : path
        A name that ends in ``.graphml`` or ``.xml`` is GraphML. Its attributes ``x``, ``y``,
        ``lon``, ``lat``, ``length``, ``passive``, ``cost``, ``gamma`` and ``terminal`` come back
        typed even where the file holds them as strings, as those of OSMnx do.
    source, target : str
        The table's columns. Columns ``passive``, ``cost`` and ``length`` become edge attributes.
    undirected : bool
        Let every edge go both ways.
    decimal, encoding
        As in `read_table`.

    Returns
    -------
    networkx.Graph
        A multigraph if an edge with attributes is listed more than once.
    """
    if format_suffix(Path(path)) in (".graphml", ".xml"):
        with naming(path):
            graph = _read_graphml(Path(path))
        graph = graph.to_undirected() if undirected else graph
    else:
        columns = {source: "text", target: "text"} | dict.fromkeys(_EDGE_NUMBERS, "number")
        edges = read_table(
            path, columns, optional=_EDGE_NUMBERS, decimal=decimal, encoding=encoding
        )
        attributes = [name for name in _EDGE_NUMBERS if name in edges] or None
        simple, multi = (nx.Graph, nx.MultiGraph) if undirected else (nx.DiGraph, nx.MultiDiGraph)
        graph = nx.from_pandas_edgelist(edges, source, target, attributes, create_using=simple)
        if attributes and graph.number_of_edges() < len(edges):
            graph = nx.from_pandas_edgelist(edges, source, target, attributes, create_using=multi)
    return nx.relabel_nodes(graph, id_labels(graph))


def _read_graphml(path: Path) -> nx.Graph:
    try:
        with reading(path) as stream:
            graph = nx.read_graphml(stream)
    except (ParseError, nx.NetworkXError, LookupError, TypeError, ValueError) as error:
        raise FileError(f"cannot read {path} as GraphML: {cause(error)}") from error
    # networkx sets a key's default aside, where GraphML means it for every element.
    node_default = graph.graph.pop("node_default", {})
    edge_default = graph.graph.pop("edge_default", {})
    _restore_types(graph.graph, {}, "the graph")
    for node, attributes in graph.nodes(data=True):
        _restore_types(attributes, node_default, f"state {node!r}")
    for *ends, attributes in graph.edges(data=True):
        _restore_types(attributes, edge_default, f"edge {tuple(ends)!r}")
    return graph


def _restore_types(attributes: dict[str, Any], defaults: dict[str, Any], owner: str) -> None:
    for name, value in (defaults | attributes).items():
        attributes[name] = value
        if not isinstance(value, str) or name not in (*_NUMBERS, "terminal"):
            continue
        try:
            attributes[name] = _TRUTH[value.strip().lower()] if name == "terminal" else float(value)
        except (KeyError, ValueError):
            expected = "true or false" if name == "terminal" else "a number"
            raise DataError(f"{name!r} of {owner} is {value!r}, which is not {expected}") from None
