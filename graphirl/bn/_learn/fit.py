"""Learn a network from a table."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from graphirl.bn._cells import check_table
from graphirl.bn._learn.columns import read_column, warn_of_totals
from graphirl.bn._learn.parameters import learn_table
from graphirl.bn._learn.structure import STRUCTURES, Rules, Search, limit_splits, numbered_arcs
from graphirl.bn._learn.variables import Variable
from graphirl.bn._network import HybridNetwork, structure_of
from graphirl.bn._predictions import axis_of
from graphirl.bn._provenance import distribution_of
from graphirl.bn._specification.nodes import check_dag
from graphirl.errors import DataError, ModelError, check_whole, offenders
from graphirl.labels import label_index
from graphirl.motbf.internal import Domain, check_domain, check_variables
from graphirl.progress import progress_bar

Arcs = Iterable[tuple[Hashable, Hashable]]

_IMAGINED_ROWS = 4000  # draws that stand for a prior network


class LearnedNetwork(HybridNetwork):
    """A `HybridNetwork` that `bn.fit` learned, and that knows how its table was read."""

    _report = pd.DataFrame()

    def summary(self) -> pd.DataFrame:
        """Tabulate how each column was read, its missing cells, the rows used, and its table."""
        tables = super().summary().drop(columns=["kind", "error"])
        return pd.concat([self._report, tables], axis=1)

    def _to_state_(self) -> dict[str, Any]:
        return {**super()._to_state_(), "report": self._report, "missing": self._missing}

    @classmethod
    def _from_state_(cls, state: Mapping[str, Any]) -> Self:
        net = super()._from_state_(state)
        net._report, net._missing = state["report"], state["missing"]
        return net


def fit(
    frame: pd.DataFrame,
    dag: nx.DiGraph | Arcs | None = None,
    discrete: Collection[Hashable] | None = None,
    domains: Mapping[Hashable, Domain] | None = None,
    seed: int = 0,
    *,
    basis: str = "spline",
    structure: str = "hill-climbing",
    target: Hashable | None = None,
    required: Arcs = (),
    forbidden: Arcs = (),
    max_parents: int = 3,
    missing: Any = (),
    prior: HybridNetwork | None = None,
    prior_rows: float = 100,
    progress: bool = True,
) -> LearnedNetwork:
    """Learn a hybrid network with a variable for each column of a table.

    Basis sizes, split points and shrinkage are chosen by cross-validation within the table. Each
    variable learns from the rows in which it and its parents are present.

    Parameters
    ----------
    frame
        The table. `summary()` of the result shows how each column was read.
    dag
        A DiGraph, or a list of (parent, child) arcs. By default a graph is learned.
    discrete
        The numeric columns that hold categories. By default those with at most ten whole values.
    domains
        (low, high) for real columns. By default the data's range, and as much again on each side.
    seed
        Seeds the folds.
    basis
        "spline", "mop" or "mte".
    structure
        How to learn a graph: "hill-climbing", "chow-liu" for a tree, or "tan" for a tree whose
        variables all also have `target` as a parent.
    required, forbidden, max_parents
        Arcs that the learned graph must have and must not have, and a limit on parents.
    missing
        A value, or a list of them, that marks a missing cell, as empty cells do.
    prior, prior_rows
        An existing network to start from, and the number of rows that it is worth. Its graph,
        states and domains are the defaults.
    progress
        Show a progress bar once the fit has taken two seconds.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> table = pd.DataFrame({"size": rng.choice(["small", "large"], 400)})
    >>> table["weight"] = rng.gamma(np.where(table["size"] == "small", 3, 12))
    >>> fit(table).predict(pd.DataFrame({"weight": [2.0, 14.0]}), "size").tolist()
    ['small', 'large']
    """
    frame = check_table(frame)
    if frame.empty:
        raise DataError("the table has no rows or no columns")
    if basis not in ("spline", "mop", "mte"):
        raise ModelError(f'basis must be "spline", "mop" or "mte", not {basis!r}')
    marks = tuple(missing) if isinstance(missing, list | tuple | set) else (missing,)
    named = (
        None if discrete is None else [discrete] if isinstance(discrete, str) else list(discrete)
    )
    domains = {name: check_domain(ends, may_be_open=True) for name, ends in (domains or {}).items()}
    rng, weights, real_rows = (
        np.random.default_rng(check_whole("seed", seed, least=0)),
        np.ones(len(frame)),
        len(frame),
    )
    if prior is not None:
        frame, weights, named, domains = _with_prior(frame, prior, prior_rows, marks, domains, seed)
        dag = structure_of(prior) if dag is None else dag
    check_variables(dict.fromkeys(frame.columns), [*(named or []), *domains])
    variables = {
        name: read_column(
            frame[name],
            weights,
            marks,
            None if named is None else name in named,
            domains.get(name),
            basis == "spline",
        )
        for name in frame.columns
    }
    warn_of_totals(variables.values())
    rows = rng.permutation(len(frame))
    with progress_bar("learning", progress) as bar:
        if dag is None:
            graph = _learn_graph(
                variables,
                rows,
                structure,
                target,
                list(required),
                list(forbidden),
                max_parents,
                bar,
            )
        elif list(required) or list(forbidden) or target is not None:
            raise ModelError(
                "required, forbidden and target guide the search for a graph, but dag= gives one"
            )
        else:
            graph = _graph_of(variables, dag)
        limit_splits(graph, variables)
        report = []
        for name, variable in variables.items():
            table, n_rows = learn_table(
                variable, [variables[p] for p in graph.pred[name]], rows, basis
            )
            graph.nodes[name]["distribution"] = distribution_of(table)
            gaps = int((~variable.present[:real_rows]).sum())
            report.append((variable.reading, gaps, n_rows - (len(frame) - real_rows)))
            bar.update()
    net = LearnedNetwork(graph)
    net._missing = marks
    net._report = pd.DataFrame(
        report, label_index(variables, "variable"), ["read as", "missing", "rows used"]
    )
    return net


def _graph_of(variables: Mapping[Hashable, Variable], dag: nx.DiGraph | Arcs) -> nx.DiGraph:
    if isinstance(dag, nx.Graph):
        check_dag(dag)
        check_variables(variables, dag)
    graph = nx.DiGraph()
    graph.add_nodes_from(variables)
    graph.add_edges_from(
        _checked_arcs(variables, dag.edges() if isinstance(dag, nx.Graph) else dag)
    )
    check_dag(graph)
    return graph


def _checked_arcs(
    variables: Mapping[Hashable, Variable], arcs: Arcs
) -> list[tuple[Hashable, Hashable]]:
    listed = list(arcs)
    if wrong := [arc for arc in listed if not isinstance(arc, tuple | list) or len(arc) != 2]:
        raise ModelError(f"an arc is a (parent, child) pair, not {offenders(wrong)}")
    check_variables(variables, [end for arc in listed for end in arc])
    return [(parent, child) for parent, child in listed]


def _learn_graph(
    variables: Mapping[Hashable, Variable],
    rows: np.ndarray,
    structure: str,
    target: Hashable | None,
    required: list[tuple[Hashable, Hashable]],
    forbidden: Sequence[tuple[Hashable, Hashable]],
    max_parents: int,
    bar: Any,
) -> nx.DiGraph:
    if structure not in STRUCTURES:
        raise ModelError(f"structure must be one of {STRUCTURES}, not {structure!r}")
    if (structure == "tan") != (target is not None):
        raise ModelError('structure="tan" and target= go together')
    required, forbidden = _checked_arcs(variables, required), _checked_arcs(variables, forbidden)
    if both := [arc for arc in required if arc in forbidden]:
        raise ModelError(f"{offenders(both)} cannot be both required and forbidden")
    if target is not None:
        required += [(target, v) for v in variables if v != target and (target, v) not in forbidden]
    start = _graph_of(variables, required)
    if crowded := [
        v for v, n in start.in_degree if n > check_whole("max_parents", max_parents, least=0)
    ]:
        raise ModelError(f"the required arcs give {offenders(crowded)} over {max_parents} parents")
    if structure != "hill-climbing":
        max_parents = min(max_parents, 1 if target is None else 2)
    names = list(variables)
    numbers = {name: number for number, name in enumerate(names)}
    rules = Rules(numbered_arcs(required, numbers), numbered_arcs(forbidden, numbers), max_parents)
    search = Search(list(variables.values()), rules, rows, bar)
    search.grow_tree()
    if structure == "hill-climbing":
        search.climb()
    return _graph_of(
        variables, [(names[parent], names[child]) for parent, child in search.graph.edges]
    )


def _with_prior(
    frame: pd.DataFrame,
    prior: HybridNetwork,
    worth: float,
    marks: tuple[Any, ...],
    domains: Mapping[Hashable, Domain],
    seed: int,
) -> tuple[pd.DataFrame, np.ndarray, list[Hashable], dict[Hashable, Domain]]:
    """Add draws from a prior network to a table: its rows, their weights, kinds and domains."""
    if not isinstance(prior, HybridNetwork) or not 0 < worth < np.inf:
        raise ModelError("prior must be a HybridNetwork, and prior_rows a positive number")
    check_variables(dict.fromkeys(prior.variables), frame.columns)
    heads = {variable: axis_of(prior, variable) for variable in prior.variables}
    draws = prior.sample(_IMAGINED_ROWS, seed=seed)
    joined = pd.concat([frame.astype(object).mask(frame.isin(marks)), draws.astype(object)])
    discrete, domains = [], dict(domains)
    for variable, head in heads.items():
        if head.basis:
            numbers = pd.to_numeric(joined[variable], errors="coerce")
            low, high = head.basis.domain
            domains.setdefault(variable, (min(low, numbers.min()), max(high, numbers.max())))
        else:
            states = label_index(dict.fromkeys([*head.states, *joined[variable].dropna()]))
            joined[variable] = pd.Categorical(joined[variable], states)
            discrete.append(variable)
    weights = np.append(np.ones(len(frame)), np.full(_IMAGINED_ROWS, worth / _IMAGINED_ROWS))
    return joined, weights, discrete, domains
