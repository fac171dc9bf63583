"""XMLBIF, versions 0.2 and 0.3, and GeNIe's XDSL."""

import re
import warnings
from collections.abc import Iterator, Sequence
from math import prod
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import networkx as nx
import numpy as np

from graphirl.errors import DataError, GraphIRLWarning, offenders
from graphirl.io._exchange.families import (
    Family,
    ParseError,
    States,
    declare,
    in_declared_order,
    listed_family,
    not_a_chance_node,
    positions,
    spelled,
    structure,
    table_shape,
)

_NODE_SIZE = 120, 50  # pixels
_LAST_AGRUM_CHECKED = 3, 3


def read_xmlbif(content: bytes) -> list[Family]:
    network, declared = _child(_root(content), "NETWORK"), States()
    for variable in network.findall("VARIABLE"):
        name = _text(_child(variable, "NAME"))
        if (kind := variable.get("TYPE", "").lower()) in ("decision", "utility"):
            raise not_a_chance_node(name, kind)
        declare(declared, name, [_text(e) for e in variable if e.tag in ("OUTCOME", "VALUE")])
    families = (
        listed_family(
            declared,
            _text(_child(table, "FOR")),
            [_text(parent) for parent in table.findall("GIVEN")],
            _text(_child(table, "TABLE")).split(),
        )
        for table in network
        if table.tag in ("DEFINITION", "PROBABILITY")
    )
    return in_declared_order(declared, families)


def read_xdsl(content: bytes) -> list[Family]:
    root, declared = _root(content), States()
    nodes = _child(root, "nodes")
    if root.find("dynamic") is not None:
        raise DataError("it is a dynamic network; unroll it in GeNIe, and save the result")
    for node in nodes:
        name = node.get("id", "")
        if node.tag in ("noisymax", "noisyadder"):
            raise DataError(f"{name!r} is a {node.tag} node; in GeNIe, change its type to General")
        if node.tag not in ("cpt", "deterministic"):
            raise not_a_chance_node(name, node.tag)
        declare(declared, name, [state.get("id", "") for state in node.findall("state")])
    step = -1 if _reverses_parents(root) else 1
    return in_declared_order(declared, (_xdsl_family(declared, node, step) for node in nodes))


def _reverses_parents(root: Element) -> bool:
    """GeNIe's rows run through the last parent fastest, but aGrUM writes them the other way."""
    program = next((genie.get("app", "") for genie in root.iter("genie")), "")
    if not (version := re.match(r"aGrUM (\d+)\.(\d+)", program)):
        return False
    is_known = tuple(map(int, version.groups())) <= _LAST_AGRUM_CHECKED
    if not is_known and any(len((own.text or "").split()) > 1 for own in root.iter("parents")):
        warnings.warn(
            f"{program} wrote this file, and its rows are taken in the order of earlier versions, "
            "which is not GeNIe's. Check a table with two parents, or save it as BIF",
            GraphIRLWarning,
            stacklevel=2,
        )
    return True


def _xdsl_family(declared: States, node: Element, step: int) -> Family:
    name, parents = node.get("id", ""), node.findtext("parents", "").split()[::step]
    if node.tag == "cpt":
        return listed_family(declared, name, parents, _text(_child(node, "probabilities")).split())
    shape, states = table_shape(declared, name, parents), declared[name]
    results = _text(_child(node, "resultingstates")).split()
    if unknown := [state for state in results if state not in states]:
        raise ParseError(f"the table of {name!r} has the undeclared state {offenders(unknown)}")
    if len(results) != prod(shape[:-1]):
        raise ParseError(
            f"{name!r} needs {prod(shape[:-1]):,} resulting states, not {len(results)}"
        )
    table = np.equal.outer(results, states).astype(float)
    return Family(name, states, parents, table.reshape(shape))


def _root(content: bytes) -> Element:
    try:
        return ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # also of unknown encodings
        raise ParseError(str(error)) from error


def _child(parent: Element, tag: str) -> Element:
    if (found := parent.find(tag)) is None:
        raise ParseError(f"a {parent.tag} element has no {tag}")
    return found


def _text(element: Element) -> str:
    if not (text := (element.text or "").strip()):
        raise ParseError(f"a {element.tag} element is empty")
    return text


def write_xmlbif(families: Sequence[Family]) -> Iterator[str]:
    root, places = Element("BIF", VERSION="0.3"), positions(families)
    network = SubElement(root, "NETWORK")
    SubElement(network, "NAME").text = "unknown"
    for name, states, _, _ in families:
        variable = SubElement(network, "VARIABLE", TYPE="nature")
        SubElement(variable, "NAME").text = name
        for state in states:
            SubElement(variable, "OUTCOME").text = state
        SubElement(variable, "PROPERTY").text = f"position = {places[name]}"
    for name, _, parents, table in families:
        definition = SubElement(network, "DEFINITION")
        SubElement(definition, "FOR").text = name
        for parent in parents:
            SubElement(definition, "GIVEN").text = parent
        SubElement(definition, "TABLE").text = spelled(table)
    return _lines(root)


def write_xdsl(families: Sequence[Family]) -> Iterator[str]:
    root, places = Element("smile", version="1.0", id="unknown"), positions(families)
    nodes = SubElement(root, "nodes")
    genie = SubElement(SubElement(root, "extensions"), "genie", version="1.0", name="unknown")
    numbers = {family.name: number for number, family in enumerate(families)}
    # GeNIe wants parents first.
    for name in nx.lexicographical_topological_sort(structure(families), numbers.__getitem__):
        _, states, parents, table = families[numbers[name]]
        node = SubElement(nodes, "cpt", id=name)
        for state in states:
            SubElement(node, "state", id=state)
        if parents:
            SubElement(node, "parents").text = " ".join(parents)
        SubElement(node, "probabilities").text = spelled(table)

        icon, (x, y) = SubElement(genie, "node", id=name), places[name]
        SubElement(icon, "name").text = name
        SubElement(icon, "interior", color="e5f6f7")
        SubElement(icon, "outline", color="000080")
        SubElement(icon, "font", color="000000", name="Arial", size="8")
        SubElement(icon, "position").text = f"{x} {y} {x + _NODE_SIZE[0]} {y + _NODE_SIZE[1]}"
    return _lines(root)


def _lines(root: Element) -> Iterator[str]:
    ElementTree.indent(root)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield ElementTree.tostring(root, encoding="unicode")
