"""Build a street graph from a layer of lines."""

import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import shapely
from pyproj import Geod

from graphirl.errors import DataError, GraphIRLWarning, counted
from graphirl.gps.internal import to_degrees
from graphirl.io._layers import Layer
from graphirl.tables import find_columns, refuse_rows

Link = tuple[str, str, dict[str, Any]]

_ALONG = ("true", "yes", "y", "1", "1.0", "ft", "f")
_AGAINST = ("-1", "-1.0", "reverse", "tf", "t")


def street_graph(
    layer: Layer, source: str | None, target: str | None, undirected: bool, crs: Any
) -> nx.Graph:
    """Join lines by their ids if they have any, and otherwise wherever they share a vertex."""
    fields, shapes = layer.fields.set_axis(layer.fields.index + 1), layer.shapes
    if not (
        is_line := np.isin(shapely.get_type_id(shapes), (1, 5)) & ~shapely.is_empty(shapes)
    ).any():
        raise DataError("the layer has no lines")
    if n_lost := (~is_line & (shapely.get_type_id(shapes) != 0)).sum():  # points are junctions
        message = f"left out {counted(n_lost, 'feature')} with no line"
        warnings.warn(message, GraphIRLWarning, stacklevel=4)
    fields, shapes = fields[is_line].dropna(axis="columns", how="all"), shapes[is_line]
    if source is None and target is None and {"u", "v", "from", "to"} <= set(fields):
        source, target = "from", "to"  # OSMnx draws its lines between these
    ends = {"source": source, "target": target}
    found = find_columns(
        fields, ends | {"oneway": None}, ["oneway", *(e for e in ends if not ends[e])]
    )
    has_ids = found.keys() >= ends.keys()
    links = _by_ids(fields, shapes, found) if has_ids else _by_vertices(fields, shapes)

    graph = nx.MultiGraph() if undirected else nx.MultiDiGraph()
    if crs := crs or layer.crs:
        graph.graph["crs"] = crs
    for (start, end, attributes), length in zip(links, _lengths(links, crs), strict=True):
        attributes.setdefault("length", length)
        corners = shapely.get_coordinates(attributes["geometry"])[[0, -1]].tolist()
        for node, (x, y) in zip((start, end), corners, strict=True):
            graph.add_node(node, x=x, y=y)
    if not undirected and ("oneway" in found or not has_ids):
        links = list(_directed(links, found.get("oneway")))
    graph.add_edges_from(links)
    simple = nx.Graph(graph) if undirected else nx.DiGraph(graph)
    return simple if simple.number_of_edges() == len(links) else graph


def _records(fields: pd.DataFrame) -> list[dict[str, Any]]:
    rows = fields.to_dict("records") if fields.shape[1] else [{}] * len(fields)
    return [
        {
            name: cell.tolist() if isinstance(cell, np.ndarray) else cell
            for name, cell in row.items()
            if pd.isna(cell) is not True
        }
        for row in rows
    ]


def _by_ids(fields: pd.DataFrame, shapes: np.ndarray, found: dict[str, str]) -> list[Link]:
    lines = np.where(
        shapely.get_type_id(shapes) == 1, shapes, shapely.line_merge(shapes, directed=True)
    )
    is_broken = pd.Series(shapely.get_type_id(lines) != 1, fields.index)
    refuse_rows(is_broken, "geometry", "has parts that do not join")
    ids = []
    for name in (found["source"], found["target"]):
        refuse_rows(fields[name].isna(), name, "is empty")
        ids.append(fields[name].convert_dtypes().astype(str))
    records = _records(fields.drop(columns=[found["source"], found["target"]]))
    return [
        (start, end, own | {"geometry": line})
        for start, end, own, line in zip(*ids, records, lines, strict=True)
    ]


def _by_vertices(fields: pd.DataFrame, shapes: np.ndarray) -> list[Link]:
    parts, owners = shapely.get_parts(shapely.remove_repeated_points(shapes), return_index=True)
    vertices, part_of = shapely.get_coordinates(parts, return_index=True)
    _, spots, uses = np.unique(vertices @ [1, 1j], return_inverse=True, return_counts=True)
    is_end = (np.diff(part_of, prepend=-1) != 0) | (np.diff(part_of, append=-1) != 0)
    junctions = np.flatnonzero(is_end | (uses[spots] > 1))
    nodes = dict(zip(junctions, map(str, pd.factorize(spots[junctions])[0]), strict=True))
    records, links = _records(fields), []
    for first, last in pairwise(junctions):
        if part_of[first] == part_of[last] and (last > first + 1 or spots[first] != spots[last]):
            owner, line = owners[part_of[first]], shapely.linestrings(vertices[first : last + 1])
            own = records[owner] | {"geometry": line}
            for name in ("length", "cost"):  # a stretch has its share of the whole line's
                if isinstance(own.get(name), int | float):
                    own[name] *= line.length / shapes[owner].length
            links.append((nodes[first], nodes[last], own))
    return links


def _lengths(links: list[Link], crs: Any) -> list[float]:
    """Metres along each line, or the layer's own units if it names no system."""
    lines = [attributes["geometry"] for *_, attributes in links]
    vertices, owners = shapely.get_coordinates(lines, return_index=True)
    if crs is None and (np.abs(vertices) > [360, 90]).any():
        return shapely.length(lines).tolist()
    steps = Geod(ellps="WGS84").line_lengths(*to_degrees(vertices, crs, "the lines").T.tolist())
    return np.bincount(owners[1:], np.where(np.diff(owners), 0, steps)).tolist()


def _directed(links: list[Link], oneway: str | None) -> Iterator[Link]:
    """Let each street go the ways that it allows, unless the layer lists the way back itself."""
    marks = [str(attributes.get(oneway or "")).strip().lower() for *_, attributes in links]
    # F and T are "from" and "to" where B is "both", but may be false and true without it.
    if {"f", "t"} & set(marks) and "b" not in marks:
        raise DataError(
            f"column {oneway!r} has F or T, which may be a direction or a truth; write yes, no "
            "or -1, or pass undirected=True (--undirected)"
        )
    listed = {(start, end, own["geometry"].normalize().wkb) for start, end, own in links}
    for (start, end, own), mark in zip(links, marks, strict=True):
        if mark not in _AGAINST:
            yield start, end, own
        is_listed = (end, start, own["geometry"].normalize().wkb) in listed
        if mark in _AGAINST or not (mark in _ALONG or is_listed):
            yield end, start, own | {"geometry": own["geometry"].reverse()}
