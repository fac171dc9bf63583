"""The network as users see it: labels in, labelled answers out."""

import warnings
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from graphirl.bn import _joint, _sampling, _weighting
from graphirl.bn._batch import Batch, filled, quantiles
from graphirl.bn._compile import Compiler
from graphirl.bn._distributions import Continuous, Discrete, check_through
from graphirl.bn._engine import Engine, Plan
from graphirl.bn._evidence import Evidence, Findings, read_evidence
from graphirl.bn._interventions import warn_of_coarse_splits
from graphirl.bn._nodes import read_nodes
from graphirl.bn._orders import Order, check_order
from graphirl.errors import DataError, GraphIRLWarning, ModelError, check_whole, counted, offenders
from graphirl.labels import label_index
from graphirl.motbf import Basis, Conditional, Potential
from graphirl.motbf.internal import (
    DEFAULT_TOL,
    MEMORY_LIMIT,
    BasisChoice,
    check_basis,
    check_levels,
    check_tol,
    check_variables,
    labelled,
)
from graphirl.notebook import html_view

_POOR_FIT = 0.05  # total variation


class HybridNetwork:
    """A Bayesian network of discrete and continuous variables, with any arcs between them.

    Each distribution is approximated once, by a MoTBF; inference in that approximation is exact.

    Parameters
    ----------
    graph
        A DiGraph whose nodes each have a `Discrete` or a `Continuous` as their "distribution".
    basis
        "spline", "mop", "mte", or a subclass of `motbf.Basis`.
    tol
        The total-variation error to aim for at each node. Nodes with continuous parents may
        miss it, above all to stay affordable; `errors` has what was reached.
    through
        How continuous parents act: "hats" interpolate between split points, and "cells" are
        constant between them.
    order
        The elimination order: a list of all variables, or pgmpy's "MinFill", "MinNeighbors",
        "MinWeight" or "WeightedMinFill". By default the cheapest of several.
    memory_limit
        In bytes. A table or a query that would need more is refused before it starts.

    Examples
    --------
    >>> from scipy import stats
    >>> graph = nx.DiGraph([("season", "temp")])
    >>> graph.nodes["season"]["distribution"] = Discrete(["winter", "summer"], [0.5, 0.5])
    >>> graph.nodes["temp"]["distribution"] = Continuous(
    ...     lambda p: stats.norm({"winter": 3, "summer": 22}[p["season"]], 5)
    ... )
    >>> HybridNetwork(graph).query("season", {"temp": 10}).round(2).to_dict()
    {'winter': 0.87, 'summer': 0.13}
    """

    _missing: tuple[Any, ...] = ()  # the values that mark a missing cell in a table

    def __init__(
        self,
        graph: nx.DiGraph,
        *,
        basis: BasisChoice = "spline",
        tol: float = DEFAULT_TOL,
        through: str = "hats",
        order: Order = None,
        memory_limit: float = MEMORY_LIMIT,
    ) -> None:
        check_basis(basis)
        check_tol(tol)
        check_through(through)
        if not isinstance(memory_limit, Real) or not memory_limit > 0:
            raise ModelError(f"memory_limit must be a number of bytes, not {memory_limit!r}")
        nodes = read_nodes(graph, basis, through)
        check_order(order, list(nodes))
        fits = Compiler(nodes, tol, memory_limit).tables()
        tables = {variable: fit.conditional for variable, fit in fits.items()}
        self._engine: Engine = Engine(
            tables, order if order is None or isinstance(order, str) else list(order), memory_limit
        )
        self._errors: dict[Hashable, float] = {variable: fits[variable].error for variable in graph}
        self._graph: nx.DiGraph = nx.DiGraph(graph)
        for variable, table in tables.items():
            self._graph.nodes[variable]["distribution"] = distribution_of(table)
        if poor := [v for v, error in self._errors.items() if error > max(_POOR_FIT, tol)]:
            warnings.warn(
                f"the approximation of {offenders(poor)} is coarse: up to "
                f"{max(self._errors.values()):.2g} in total variation. See net.errors",
                GraphIRLWarning,
                stacklevel=2,
            )

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The variables, in the graph's order."""
        return tuple(self._graph)

    @property
    def errors(self) -> pd.Series:
        """The total-variation distance between each variable's table and what it was given.

        It is the worst over discrete parents' states or, with a continuous parent, the average
        over the parents' values. A table that was given as such has none.
        """
        return pd.Series(self._errors.values(), label_index(self._errors, "variable"), name="error")

    @property
    def potential(self) -> Potential:
        """The joint distribution as a factorised potential."""
        return self._engine.potential

    def conditional(self, variable: Hashable) -> Conditional:
        """Return a variable's table, which holds its states or basis and its parents' splits."""
        check_variables(self._engine.tables, [variable])
        return self._engine.tables[variable]

    def summary(self) -> pd.DataFrame:
        """Tabulate each variable's kind, range, parents, table size and error."""
        rows = [_describe(self.conditional(variable)) for variable in self.variables]
        return pd.DataFrame(rows, self.errors.index).assign(error=self.errors.to_numpy())

    def query(self, variable: Any, evidence: Findings = None, *, do: Findings = None) -> Any:
        """Return a posterior, by variable elimination over the nodes that bear on it.

        Parameters
        ----------
        variable
            One variable, or a list of a few for their joint posterior.
        evidence
            For each observed variable: its value, an `Interval`, a set of states, or a
            `Likelihood`.
        do
            Values that are set by intervention, which cuts a variable off from its parents.

        Returns
        -------
        motbf.Density for a continuous variable, and a Series of probabilities for discrete ones.
        For a list with a continuous variable, a JointPosterior.
        """
        found = self._read(evidence, do)
        targets = self._targets(variable)
        if not targets or targets[0] is not variable:
            return _joint.joint(self._engine, found, targets)
        return _joint.marginal(self._engine, found, variable)

    def marginals(self, evidence: Findings = None, *, do: Findings = None) -> dict[Hashable, Any]:
        """Return the posterior of every variable that is not fixed, in one propagation."""
        tables = self._engine.tables
        found = self._read(evidence, do)
        outcome = self._engine.run(self._engine.propagation(found), found)
        if not outcome.result[0] > 0:
            raise found.impossible()
        posteriors = outcome.marginals
        return {
            v: labelled(v, tables[v].head, posteriors[v]) for v in self._graph if v in posteriors
        }

    def log_evidence(self, evidence: Findings = None, *, do: Findings = None) -> float:
        """Return the log of the probability, or density, of the evidence; −inf if impossible."""
        return float(self._engine.log_evidence(self._read(evidence, do))[0])

    def plan(self, variable: Any = None, evidence: Findings = None, *, do: Findings = None) -> Plan:
        """Say what `query` would do and cost, or with no variable what `marginals` would."""
        engine = self._engine
        found = self._read(evidence, do)
        if variable is None:
            return engine.describe(engine.propagation(found))
        targets = [target for target in self._targets(variable) if target not in found.points]
        is_table = len(targets) > 1 and not any(
            isinstance(engine.tables[v].head, Basis) for v in targets
        )
        wanted, keep = ([], targets) if is_table else (targets, [])
        return engine.describe(engine.elimination(found, wanted, keep, local=True))

    def sample(
        self, n: int, evidence: Findings = None, *, do: Findings = None, seed: int = 0
    ) -> pd.DataFrame:
        """Draw independent rows from the network, or exactly from its posterior."""
        tables, rng = self._engine.tables, np.random.default_rng(check_whole("seed", seed, least=0))
        values = _sampling.draw(self._engine, self._read(evidence, do), check_whole("n", n), rng)
        return _sampling.decoded(tables, {variable: values[variable] for variable in self._graph})

    def likelihood_weighting(
        self, evidence: Findings = None, *, do: Findings = None, n: int = 100_000, seed: int = 0
    ) -> _weighting.WeightedSamples:
        """Estimate the posterior from `n` weighted draws, where exact inference costs too much.

        Every draw agrees with the evidence, and is weighted by the chance of that evidence.
        """
        tables, rng = self._engine.tables, np.random.default_rng(check_whole("seed", seed, least=0))
        found = self._read(evidence, do)
        return _weighting.likelihood_weighting(tables, found, check_whole("n", n), rng)

    def log_likelihood(self, frame: pd.DataFrame, *, skip_unknown: bool = False) -> pd.Series:
        """Return the log of the probability or density of each row, with missing cells summed out.

        Parameters
        ----------
        frame
            A table with columns named after variables. Other columns are ignored, and a variable
            with no column is missing throughout.
        skip_unknown
            Treat an unseen state, or a value outside its domain, as missing and not as an error.
        """
        scores = Batch(self._engine, frame, self._missing, skip_unknown).log_likelihood()
        return pd.Series(scores, frame.index, name="log_likelihood")

    def predict(
        self, frame: pd.DataFrame, variable: Hashable, *, skip_unknown: bool = False
    ) -> pd.Series:
        """Return a variable's most probable state, or its posterior mean, for each row.

        Its own column, if there is one, is ignored. See `log_likelihood` for the rest.
        """
        guesses = Batch(self._engine, frame, self._missing, skip_unknown, [variable]).best_guesses(
            variable
        )
        return pd.Series(guesses, frame.index, name=variable)

    def predict_proba(
        self, frame: pd.DataFrame, variable: Hashable, *, skip_unknown: bool = False
    ) -> pd.DataFrame:
        """Return a discrete variable's posterior, rows × states. See `predict`."""
        if isinstance(states := self.conditional(variable).head, Basis):
            raise DataError(f"{variable!r} is continuous; use predict or predict_quantiles")
        batch = Batch(self._engine, frame, self._missing, skip_unknown, [variable])
        return pd.DataFrame(
            batch.posteriors(variable, np.asarray, len(states)), frame.index, states.view()
        )

    def predict_quantiles(
        self,
        frame: pd.DataFrame,
        variable: Hashable,
        levels: ArrayLike = (0.05, 0.5, 0.95),
        *,
        skip_unknown: bool = False,
    ) -> pd.DataFrame:
        """Return a continuous variable's posterior quantiles, rows × levels. See `predict`."""
        if not isinstance(self.conditional(variable).head, Basis):
            raise DataError(f"{variable!r} is discrete; use predict or predict_proba")
        chances = check_levels(levels).ravel()
        batch = Batch(self._engine, frame, self._missing, skip_unknown, [variable])
        found = batch.posteriors(
            variable, lambda densities: quantiles(densities, chances), len(chances)
        )
        return pd.DataFrame(found, frame.index, chances)

    def impute(self, frame: pd.DataFrame, *, skip_unknown: bool = False) -> pd.DataFrame:
        """Return a copy of a table with each missing cell predicted from the rest of its row."""
        batch, result = Batch(self._engine, frame, self._missing, skip_unknown), frame.copy()
        for variable, cells in batch.cells.items():
            if len(rows := np.flatnonzero(np.isnan(cells))):
                result[variable] = filled(frame[variable], rows, batch.best_guesses(variable, rows))
        return result

    def to_networkx(self) -> nx.DiGraph:
        """Return the graph, with each distribution as the table that inference uses."""
        return self._graph.copy()

    def _read(self, evidence: Findings, do: Findings) -> Evidence:
        found = read_evidence(self._engine.tables, evidence, do)
        warn_of_coarse_splits(self._engine.tables, self._errors, found)
        return found

    def _targets(self, variable: Any) -> list[Hashable]:
        if isinstance(variable, set | Mapping):
            raise DataError(
                f"ask about one variable or a list of them, not {variable!r}; evidence comes second"
            )
        is_several = isinstance(variable, list | pd.Index | np.ndarray) or (
            isinstance(variable, tuple) and variable not in self._graph
        )
        targets = list(variable) if is_several else [variable]
        check_variables(self._engine.tables, targets)
        return targets

    def _repr_html_(self) -> str:
        return html_view(self, {"Variables": self.summary()})

    def __repr__(self) -> str:
        continuous = sum(isinstance(table.head, Basis) for table in self._engine.tables.values())
        kinds = f"{len(self._graph) - continuous} discrete and {continuous} continuous variables"
        return f"<{type(self).__name__}: {kinds}, {counted(self._graph.number_of_edges(), 'arc')}>"


def distribution_of(table: Conditional) -> Continuous | Discrete:
    return (
        Continuous(table) if isinstance(table.head, Basis) else Discrete(table.head.tolist(), table)
    )


def _describe(table: Conditional) -> dict[str, Any]:
    head = table.head
    return {
        "kind": "continuous" if isinstance(head, Basis) else "discrete",
        "range": "[{:.6g}, {:.6g}]".format(*head.domain)
        if isinstance(head, Basis)
        else offenders(head),
        "basis": f"{type(head).__name__} of {head.size}" if isinstance(head, Basis) else "",
        "parents": ", ".join(
            f"{parent} ({frame.size} {type(frame).__name__.lower()})"
            if isinstance(frame, Basis)
            else str(parent)
            for parent, frame in table.given.items()
        ),
        "coefficients": table.coefficients.size,
    }
