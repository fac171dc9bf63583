"""Read the graph of `graphirl fit`, with the attributes that are named as features."""

import argparse
from collections import Counter

import networkx as nx
import pandas as pd

from graphirl import io
from graphirl.cli._options import spelling
from graphirl.errors import DataError
from graphirl.io._files import format_suffix


def read_graph(args: argparse.Namespace) -> nx.Graph | None:
    if not args.graph:
        if args.undirected:
            raise DataError("--undirected describes the edges of --graph, which is not given")
        if args.cost_features or args.passive_features:
            raise DataError("features are attributes of --graph, which is not given")
        return None
    ends = {"source": args.edge_source, "target": args.edge_target}
    text = {"decimal": spelling(args)["decimal"], "encoding": args.encoding}
    graph = io.read_graph(args.graph, undirected=args.undirected, **ends, **text)
    if format_suffix(args.graph) in (".graphml", ".xml"):
        return graph
    if args.cost_features:
        raise DataError(
            "--cost-features names attributes of nodes, which an edge table lacks; "
            "give --graph as GraphML"
        )
    if args.passive_features:
        kinds = dict.fromkeys(args.passive_features, "auto") | dict.fromkeys(ends.values(), "text")
        _attach(graph, io.read_table(args.graph, kinds, **text), args)
    return graph


def _attach(graph: nx.Graph, table: pd.DataFrame, args: argparse.Namespace) -> None:
    """Copy the features in each row of an edge table to the edge that was made from it."""
    label = {str(state): state for state in graph}
    features = table[list(dict.fromkeys(args.passive_features))].to_dict("records")
    listed: Counter[int] = Counter()
    rows = zip(table[args.edge_source], table[args.edge_target], features, strict=True)
    for source, target, own in rows:
        joining = graph.get_edge_data(label[source], label[target])
        edge = joining[listed[id(joining)]] if graph.is_multigraph() else joining
        listed[id(joining)] += 1
        if any(edge.setdefault(name, value) != value for name, value in own.items()):
            raise DataError(
                f"{args.graph}: the edge from {source} to {target} is listed more than once, "
                "with different features"
            )
