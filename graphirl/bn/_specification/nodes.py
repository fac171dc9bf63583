"""Check a user's graph, and read each node's distribution."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from graphirl.bn._specification.distributions import Continuous, Discrete
from graphirl.errors import ModelError, offenders
from graphirl.labels import as_numbers
from graphirl.motbf import Basis, Conditional, Density
from graphirl.motbf.internal import (
    Domain,
    Source,
    Table,
    read_states,
)


@dataclass(frozen=True, eq=False)
class Node:
    """One variable as the user gave it. `states` is None if it is continuous.

    `table` is set if the distribution is a MoTBF or a table already. `basis` and `through` are None
    where the network's settings apply.
    """

    variable: Hashable
    source: Source
    states: pd.Index | None
    table: Table | None
    domain: Domain | None = None
    splits: np.ndarray | None = None
    basis: Any = None
    through: str | None = None

    @property
    def needs_splits(self) -> bool:
        """Whether its table has to wait for its parents' split points."""
        return self.table is None and bool(self.source.continuous)

    @property
    def recipe(self) -> Hashable:
        """Equal for nodes that were given one distribution and the same parents."""
        states = None if self.states is None else tuple(self.states)
        return id(self.source.given), tuple(self.source.parents), states, self.domain, self.basis


@contextmanager
def naming(variable: Hashable) -> Iterator[None]:
    """Put the variable's name on errors from below, which know no names."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"variable {variable!r}: {error}") from error.__cause__


def check_dag(graph: nx.DiGraph) -> None:
    if not isinstance(graph, nx.DiGraph):
        raise ModelError(f"expected a networkx DiGraph, not {type(graph).__name__}")
    if not len(graph):
        raise ModelError("the graph has no variables")
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [edge[0] for edge in nx.find_cycle(graph)]
        raise ModelError(f"the graph has a cycle: {' -> '.join(map(repr, [*cycle, cycle[0]]))}")


def read_nodes(graph: nx.DiGraph) -> dict[Hashable, Node]:
    """Read the nodes, parents first."""
    check_dag(graph)
    given = dict(graph.nodes(data="distribution"))
    if bare := [v for v, found in given.items() if not isinstance(found, Discrete | Continuous)]:
        raise ModelError(
            f'each node needs a bn.Discrete or bn.Continuous as its "distribution"; '
            f"there is none at {offenders(bare)}"
        )
    nodes: dict[Hashable, Node] = {}
    for variable in nx.topological_sort(graph):
        parents = {parent: nodes[parent].states for parent in graph.predecessors(variable)}
        with naming(variable):
            nodes[variable] = _read_node(variable, given[variable], parents)
    return nodes


def _read_node(
    variable: Hashable,
    given: Discrete | Continuous,
    parents: dict[Hashable, pd.Index | None],
) -> Node:
    if isinstance(given, Discrete):
        states, source = read_states(None, given.states), given.probabilities
        table = _ready_table(source, states, parents)
        return Node(variable, Source(source, parents), states, table)
    source, basis = given.density, given.basis
    if isinstance(source, Density) and not parents and given.domain in (None, source.support()):
        source = Conditional(source.basis, source.coefficients)
    table = _ready_table(source, None, parents)
    fixed = basis if table is None else table.head.basis
    domain = fixed.domain if isinstance(fixed, Basis) else given.domain
    if given.domain not in (None, domain):
        raise ModelError(f"its basis fixes the domain at {domain}, so it cannot be {given.domain}")
    splits = None if given.splits is None else as_numbers(np.ravel(given.splits).tolist())
    if splits is not None and not np.isfinite(splits).all():
        raise ModelError(f"its split points must be finite numbers, not {given.splits!r}")
    source = Source(source, parents)
    return Node(variable, source, None, table, domain, splits, basis, given.through)


def _ready_table(
    source: object, states: pd.Index | None, parents: dict[Hashable, pd.Index | None]
) -> Table | None:
    if not isinstance(source, Conditional):
        return None
    if set(source.given) != set(parents):
        raise ModelError(
            f"its table is given ({offenders(list(source.given))}), but its parents in the graph "
            f"are ({offenders(list(parents))})"
        )
    table = Table(source)
    axes = [("itself", table.head, states)]
    axes += [(repr(parent), axis, parents[parent]) for parent, axis in table.given.items()]
    for name, axis, expected in axes:
        if axis.labels != (None if expected is None else expected.tolist()):
            kind = "continuous" if expected is None else f"having the states {offenders(expected)}"
            raise ModelError(f"its table does not treat {name} as {kind}")
    return table
