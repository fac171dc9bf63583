"""What a network holds: the nodes as written, their tables, and the means to answer from both."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import networkx as nx
import numpy as np

from graphirl.bn._compile.budget import check_table_fits
from graphirl.bn._compile.compiler import compile_tables
from graphirl.bn._compile.settings import Settings
from graphirl.bn._infer.engine import Engine
from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._infer.interventions import warn_of_coarse_splits
from graphirl.bn._infer.orders import Order, check_order
from graphirl.bn._provenance import Provenance, functions_of, recover, warn_of_clamping
from graphirl.bn._refine.answers import Answers
from graphirl.bn._refine.question import ancestors
from graphirl.bn._refine.solver import Solver
from graphirl.bn._specification.distributions import Deterministic
from graphirl.bn._specification.functions import freeze
from graphirl.bn._specification.nodes import Node, check_dag
from graphirl.bn._specification.read import Reader, with_exact_table
from graphirl.errors import GraphIRLWarning, ModelError, offenders
from graphirl.motbf import Spline
from graphirl.motbf.internal import Axis, ContinuousAxis, DiscreteAxis, Domain, Tabulated

_POOR_FIT = 0.05  # total variation
_MANY_SIBLINGS = 6
_REACH = 4  # widths of a domain: evidence further outside it is taken for a mistake


class Model:
    """A deterministic variable has no table unless it is a small one, nor has anything below it.

    Some tables are slow to make and too coarse to use: those of many children of the same
    continuous parents, as in a regression, and of a child that is far narrower than its parent.
    They wait until somebody asks for them.
    """

    def __init__(self, graph: nx.DiGraph, settings: Settings, order: Order) -> None:
        check_dag(graph)
        written, alone, inherited, fits = recover(graph)
        if inherited and settings.is_default:
            settings = replace(inherited, memory_limit=settings.memory_limit)
        elif inherited != settings:
            fits = {}
        reader = Reader(graph, written)
        check_order(order, list(graph))
        self.settings, self.nodes, self.graph = settings, reader.nodes, nx.DiGraph(graph)
        self.order = order if order is None or isinstance(order, str) else list(order)
        for _, attributes in self.graph.nodes(data=True):
            del attributes["distribution"]
        self._tabled, waiting = self._choose_tables(written)
        ready = {v: node for v, node in self._tabled.items() if v not in waiting}
        self._fits = {v: fits[v] for v in self._tabled if v in fits}
        if not ready.keys() <= self._fits.keys():
            self._fits = compile_tables(ready, settings, skips_hopeless=True)
            ready = {variable: ready[variable] for variable in self._fits}
        self._alone = alone
        self.engine = self._engine_of({v: self._fits[v] for v in ready})
        if not fits:
            warn_of_clamping(graph, reader, alone)

        others = [variable for variable in graph if variable not in ready]
        trial = reader.try_out(*others) if others else {}
        self.axes: dict[Hashable, Axis] = {
            v: self._fits[v].table.head if v in ready else _axis_from(self.nodes[v], trial[v])
            for v in graph
        }
        for variable, node in self.nodes.items():
            if variable in ready and not node.is_approximated:
                self.nodes[variable] = replace(node, table=self._fits[variable].table)
            elif variable not in self._tabled and variable in graph:
                self.nodes[variable] = with_exact_table(node)
        # An exact table says all that its function did, except that it is deterministic.
        self.written = {
            v: given
            for v, given in written.items()
            if v not in ready or not self.nodes[v].table or isinstance(given, Deterministic)
        }
        functions = {variable: functions_of(given) for variable, given in self.written.items()}
        freeze({held: None for own in functions.values() for held in own})
        self.solver = Solver(self.nodes, functions, settings.usable_memory)
        lost = {variable for variable, error in alone.items() if error}
        self.answers = Answers(self.nodes, self.engine, self.solver, settings, lost)
        self.limits = {v: self._limits(v) for v, axis in self.axes.items() if axis.basis}
        self.warn_of_coarse_tables(
            v
            for v in ready
            if any(self.nodes[p].splits is not None for p in ready[v].source.parents)
        )

    def _choose_tables(
        self, written: Mapping[Hashable, object]
    ) -> tuple[dict[Hashable, Node], set[Hashable]]:
        """The nodes that have tables, and those of them whose tables wait."""
        tabled: dict[Hashable, Node] = {}
        siblings = defaultdict(list)
        for variable, node in self.nodes.items():
            continuous = node.source.continuous
            is_wide = isinstance(written.get(variable), Deterministic) and len(continuous) > 2
            is_bare = node.rule or is_wide or variable not in self.graph
            if not is_bare and all(parent in tabled for parent in node.source.parents):
                tabled[variable] = node
                if node.needs_splits and len(continuous) > 1:
                    siblings[frozenset(continuous)].append(variable)
        waiting = {v for group in siblings.values() if len(group) >= _MANY_SIBLINGS for v in group}
        for variable, node in tabled.items():
            if variable in waiting or not waiting.isdisjoint(node.source.parents):
                waiting.add(variable)
                check_table_fits(
                    node, dict.fromkeys(node.source.continuous, 1), self.settings.usable_memory
                )
        return tabled, waiting

    def _engine_of(self, fits: Mapping[Hashable, Tabulated]) -> Engine:
        is_listed = isinstance(self.order, list)
        order = [v for v in self.order if v in fits] if self.order and is_listed else self.order
        return Engine({v: fit.table for v, fit in fits.items()}, order, self.settings.usable_memory)

    def _limits(self, variable: Hashable) -> Domain:
        """The values that evidence may give a variable."""
        low, high = self.nodes[variable].domain or (-np.inf, np.inf)
        if variable in self.engine.tables and (basis := self.axes[variable].basis):
            reach = _REACH * np.ptp(basis.domain)
            return max(low, basis.domain[0] - reach), min(high, basis.domain[1] + reach)
        return low, high

    @cached_property
    def fits(self) -> dict[Hashable, Tabulated]:
        """Every table, with those that waited."""
        fits = self._fits
        if len(fits) < len(self._tabled):
            self.solver.check_functions(list(self._tabled))
            fits = compile_tables({v: self.nodes[v] for v in self._tabled}, self.settings)
        return {v: fit._replace(error=self._alone.get(v, fit.error)) for v, fit in fits.items()}

    @cached_property
    def _whole_engine(self) -> Engine:
        return (
            self.engine
            if len(self.engine.tables) == len(self._tabled)
            else self._engine_of(self.fits)
        )

    def has_tables(self, variables: Iterable[Hashable]) -> bool:
        return len(self._tabled) == len(self.nodes) or all(v in self._tabled for v in variables)

    def tables_for(self, variables: Iterable[Hashable]) -> Engine:
        """The engine to use for these variables when its answers are taken as they are."""
        if len(self.engine.tables) == len(self.nodes):
            return self.engine
        listed = list(variables)
        if bare := [variable for variable in listed if variable not in self._tabled]:
            raise ModelError(
                f"there is no table for {offenders(bare)}: a deterministic variable, and whatever "
                "lies below one, is worked out afresh for each query"
            )
        return self.engine if all(v in self.engine.tables for v in listed) else self._whole_engine

    def error_of(self, variable: Hashable) -> float:
        fit = self._fits.get(variable) or self.fits.get(variable)
        return self._alone.get(variable, fit.error if fit else 0.0)

    def warn_of_coarse_tables(self, variables: Iterable[Hashable]) -> None:
        errors = {variable: self.error_of(variable) for variable in variables}
        if poor := [v for v, error in errors.items() if error > max(_POOR_FIT, self.settings.tol)]:
            warnings.warn(
                f"the approximation of {offenders(poor)} is coarse: up to "
                f"{max(errors.values()):.2g} in total variation. See net.errors",
                GraphIRLWarning,
                stacklevel=4,
            )

    def warn_of_lost_tables(self, evidence: Evidence, wanted: Sequence[Hashable]) -> None:
        """Tables whose functions are gone cannot be checked, so say what is known against them."""
        lost = self.answers.lost
        if evidence.forced:
            tables = {v: table for v, table in self.engine.tables.items() if v in lost}
            warn_of_coarse_splits(tables, self.error_of, evidence)
        if self.has_coarse_tables:
            self.warn_of_coarse_tables(
                v for v in ancestors(self.nodes, evidence, wanted) if v in lost
            )

    @cached_property
    def has_coarse_tables(self) -> bool:
        return len(self._fits) < len(self._tabled) or any(
            self.error_of(v) > _POOR_FIT for v in self._fits
        )

    @cached_property
    def provenance(self) -> Provenance:
        parents = {variable: set(self.graph.pred[variable]) for variable in self.graph}
        return Provenance(self.settings, self.written, self.fits, parents)


def _axis_from(node: Node, trial: np.ndarray) -> Axis:
    """An axis for a variable that has no table. A continuous one shows the range of trial runs."""
    if node.states is not None:
        return DiscreteAxis(node.states)
    low, high = trial.min(), trial.max()
    return ContinuousAxis(Spline([low, high if high > low else low + abs(low) + 1], degree=0))
