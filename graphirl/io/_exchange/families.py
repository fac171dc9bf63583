"""What every format holds: each variable's states, its parents and its table."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

import networkx as nx
import numpy as np

from graphirl.errors import DataError, offenders

States = dict[str, list[str]]  # by variable, in the file's order

_ALWAYS_FORGIVEN = 1.001e-3  # by which a row's sum may miss one
_MOST_FORGIVEN = 0.025
_SPACING = 180, 110  # pixels between nodes, across and down


class Family(NamedTuple):
    """A variable. Its table has an axis for each parent, and a last one for its own states."""

    name: str
    states: list[str]
    parents: list[str]
    table: np.ndarray


class ParseError(ValueError):
    """The text does not follow its format."""


def declare(declared: States, name: str, states: list[str]) -> None:
    if name in declared:
        raise DataError(f"there is more than one declaration of {name!r}")
    if not states:
        raise DataError(f"{name!r} has no states")
    declared[name] = states


def table_shape(declared: States, name: str, parents: Sequence[str]) -> list[int]:
    for variable in (name, *parents):
        if variable not in declared:
            raise ParseError(f"{variable!r} is not declared")
    if len(set(parents)) < len(parents):
        raise DataError(f"the table of {name!r} lists a parent twice: {offenders(parents)}")
    return [len(declared[variable]) for variable in (*parents, name)]


def read_numbers(words: Sequence[str], size: int, name: str) -> np.ndarray:
    if len(words) != size:
        raise ParseError(f"the table of {name!r} has {len(words):,} numbers where {size:,} belong")
    try:
        return np.array(words, dtype=float)
    except ValueError as error:
        raise ParseError(f"the table of {name!r} holds text: {error}") from None


def listed_family(declared: States, name: str, parents: list[str], words: Sequence[str]) -> Family:
    """Read a table that is listed row by row, with the last parent changing fastest."""
    shape = table_shape(declared, name, parents)
    return Family(
        name, declared[name], parents, read_numbers(words, prod(shape), name).reshape(shape)
    )


def in_declared_order(declared: States, families: Iterable[Family]) -> list[Family]:
    if not declared:
        raise DataError("it declares no variables")
    found: dict[str, Family] = {}
    for family in families:
        if found.setdefault(family.name, family) is not family:
            raise DataError(f"there is more than one table of {family.name!r}")
    if bare := [name for name in declared if name not in found]:
        raise DataError(f"there is no probability table or CPD for {offenders(bare)}")
    return [found[name] for name in declared]


def unrounded(table: np.ndarray) -> np.ndarray:
    """Rescale the rows whose sum misses one by no more than their rounding explains."""
    with np.errstate(all="ignore"):
        sums = table.sum(axis=-1, keepdims=True)
        slack = np.full(sums.shape, _ALWAYS_FORGIVEN)
        for places in (4, 3, 2):
            is_so_short = (table.round(places) == table).all(axis=-1, keepdims=True)
            most = np.count_nonzero(table, axis=-1, keepdims=True) * 0.499 * 10.0**-places
            slack = np.where(is_so_short, most.clip(_ALWAYS_FORGIVEN, _MOST_FORGIVEN), slack)
        return np.where(np.abs(sums - 1) <= slack, table / sums, table)


def not_a_chance_node(name: str, kind: str) -> DataError:
    return DataError(
        f"{name!r} is a node of the kind {kind!r}; only discrete chance nodes with tables are read"
    )


def spelled(numbers: np.ndarray, separator: str = " ") -> str:
    """Numbers with every digit."""
    return separator.join(map(repr, numbers.ravel().tolist()))


def structure(families: Iterable[Family]) -> nx.DiGraph:
    graph = nx.DiGraph()
    parents: Mapping[str, list[str]] = {family.name: family.parents for family in families}
    graph.add_nodes_from(parents)
    graph.add_edges_from((parent, name) for name in parents for parent in parents[name])
    return graph


def positions(families: Iterable[Family]) -> dict[str, tuple[int, int]]:
    """Lay the variables out in rows, parents above children, for editors that draw them."""
    return {
        name: (_SPACING[0] * (place + 1), _SPACING[1] * (row + 1))
        for row, names in enumerate(nx.topological_generations(structure(families)))
        for place, name in enumerate(names)
    }
