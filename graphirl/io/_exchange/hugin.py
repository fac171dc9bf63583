"""Hugin's NET language, for discrete chance nodes with tables."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from graphirl.errors import DataError
from graphirl.io._exchange.families import (
    Family,
    States,
    declare,
    in_declared_order,
    listed_family,
    not_a_chance_node,
    positions,
    spelled,
)
from graphirl.io._exchange.scanner import Scanner

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = re.compile(rf"({_QUOTED})|%.*")
_NAME = r'[^\s{}()|;="]+'
_CLASS = re.compile(rf"class\s+{_NAME}\s*\{{")
_NET = re.compile(r"net\s*\{")
_NODE = re.compile(rf"(?:discrete\s+)?node\s+({_NAME})\s*\{{")
_OTHER_NODE = re.compile(
    rf"(?:discrete\s+)?(continuous|decision|utility|function|instance|temporal)\s+(?:node\s+)?({_NAME})"
)
_POTENTIAL = re.compile(r"potential\s*\(([^|()]+)(?:\|([^()]*))?\)\s*\{")
_ATTRIBUTE = re.compile(rf'({_NAME})\s*=((?:{_QUOTED}|[^;"{{}}]++)*+);')
_END = re.compile(r"\}")


def read(text: str) -> list[Family]:
    scanner, declared, potentials = Scanner(text, _COMMENT), States(), []
    is_class = scanner.take(_CLASS)
    while not (scanner.take(_END) if is_class else scanner.is_done):
        if found := scanner.take(_NODE):
            declare(declared, found[1], _states(_attributes(scanner)))
        elif scanner.take(_NET):
            _attributes(scanner)
        elif not scanner.take(_ATTRIBUTE):
            if found := scanner.take(_OTHER_NODE):
                raise not_a_chance_node(found[2], found[1])
            what = "a Hugin node or potential (the name of a BIF file ends in '.bif')"
            name, parents = scanner.expect(_POTENTIAL, what).groups("")
            potentials.append((name.strip(), parents.split(), _numbers(scanner, name.strip())))
    if not scanner.is_done:
        raise DataError("it holds more than one class; save a flat network from Hugin")
    return in_declared_order(declared, (listed_family(declared, *own) for own in potentials))


def _attributes(scanner: Scanner) -> dict[str, str]:
    attributes = {}
    while not scanner.take(_END):
        name, value = scanner.expect(_ATTRIBUTE, "an attribute such as 'data = ( … );'").groups()
        attributes[name] = value
    return attributes


def _words(value: str) -> list[str]:
    return re.findall(r"[^\s(),]+", value)


def _states(attributes: dict[str, str]) -> list[str]:
    """The labels or, where Hugin leaves those empty, the values, intervals or state numbers."""
    if not (quoted := re.findall(_QUOTED, listed := attributes.get("states", ""))):
        return _words(listed)  # pyAgrum writes no quotes
    labels = [re.sub(r"\\([\"\\])", r"\1", label[1:-1]) for label in quoted]
    if any(labels):
        return labels
    values = _words(attributes.get("state_values", ""))
    if attributes.get("subtype", "").strip() == "interval":
        return [f"[{low},{high})" for low, high in pairwise(values)]
    return values or [str(number) for number in range(len(labels))]


def _numbers(scanner: Scanner, name: str) -> list[str]:
    attributes = _attributes(scanner)
    if "data" not in attributes:
        raise DataError(
            f"the potential of {name!r} has no data; if it is an expression, have Hugin generate "
            "its table"
        )
    return _words(attributes["data"])


def write(families: Sequence[Family]) -> Iterator[str]:
    places = positions(families)
    bottom = max(y for _, y in places.values())
    yield "net\n{\n}"
    for name, states, _, _ in families:
        x, y = places[name]
        labels = " ".join(f'"{state}"' for state in states)
        yield f"node {name}\n{{\n  states = ( {labels} );"
        yield f'  label = "{name}";\n  position = ( {x} {bottom - y} );\n}}'  # y points up
    for name, _, parents, table in families:
        yield f"potential ( {name}{' | ' * bool(parents)}{' '.join(parents)} )"
        yield f"{{\n  data = {_nested(table)};\n}}"


def _nested(table: np.ndarray) -> str:
    return (
        f"( {spelled(table)} )"
        if table.ndim == 1
        else "(" + "\n    ".join(map(_nested, table)) + ")"
    )
