"""The network as users see it: labels in, labelled answers out."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from graphirl.bn._compile.compiler import compile_tables
from graphirl.bn._compile.settings import Settings
from graphirl.bn._infer import joint, sampling, weighting
from graphirl.bn._infer.batch import Batch, filled
from graphirl.bn._infer.engine import Engine, Plan
from graphirl.bn._infer.evidence import Evidence, Findings, read_evidence
from graphirl.bn._infer.interventions import warn_of_coarse_splits
from graphirl.bn._infer.orders import Order, check_order
from graphirl.bn._specification.distributions import Continuous, Discrete
from graphirl.bn._specification.nodes import read_nodes
from graphirl.errors import DataError, GraphIRLWarning, check_whole, counted, offenders
from graphirl.labels import label_index
from graphirl.motbf import Conditional, Potential
from graphirl.motbf.internal import (
    DEFAULT_TOL,
    MEMORY_LIMIT,
    Axis,
    BasisChoice,
    Table,
    check_levels,
    check_variables,
    product_of,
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
        self._settings = Settings(basis, tol, through, memory_limit)
        self._nodes = read_nodes(graph)
        check_order(order, list(self._nodes))
        fits = compile_tables(self._nodes, self._settings)
        tables = {variable: fit.table for variable, fit in fits.items()}
        self._engine: Engine = Engine(
            tables, order if order is None or isinstance(order, str) else list(order), memory_limit
        )
        self._errors: dict[Hashable, float] = {variable: fits[variable].error for variable in graph}
        self._graph: nx.DiGraph = nx.DiGraph(graph)
        for variable, table in tables.items():
            self._graph.nodes[variable]["distribution"] = distribution_of(table.conditional)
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
        return product_of(self._engine.factors.values())

    def conditional(self, variable: Hashable) -> Conditional:
        """Return a variable's table, which holds its states or basis and its parents' splits."""
        check_variables(self._engine.tables, [variable])
        return self._engine.tables[variable].conditional

    def summary(self) -> pd.DataFrame:
        """Tabulate each variable's kind, range, parents, table size and error."""
        rows = [_describe(self._engine.tables[variable]) for variable in self.variables]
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
        found = evidence_for(self, evidence, do)
        targets = read_targets(self, variable)
        if not targets or targets[0] is not variable:
            return joint.joint(self._engine, found, targets)
        return joint.marginal(self._engine, found, variable)

    def marginals(self, evidence: Findings = None, *, do: Findings = None) -> dict[Hashable, Any]:
        """Return the posterior of every variable that is not fixed, in one propagation."""
        found = evidence_for(self, evidence, do)
        outcome = self._engine.run(self._engine.propagation(found), found)
        if not outcome.result[0] > 0:
            raise found.impossible()
        posteriors = outcome.marginals
        return {v: posteriors[v].labelled(v) for v in self._graph if v in posteriors}

    def log_evidence(self, evidence: Findings = None, *, do: Findings = None) -> float:
        """Return the log of the probability, or density, of the evidence; −inf if impossible."""
        return float(self._engine.log_evidence(evidence_for(self, evidence, do))[0])

    def plan(self, variable: Any = None, evidence: Findings = None, *, do: Findings = None) -> Plan:
        """Say what `query` would do and cost, or with no variable what `marginals` would."""
        engine = self._engine
        found = evidence_for(self, evidence, do)
        if variable is None:
            return engine.describe(engine.propagation(found))
        targets = [target for target in read_targets(self, variable) if target not in found.points]
        is_table = len(targets) > 1 and not any(engine.tables[v].head.basis for v in targets)
        wanted, keep = ([], targets) if is_table else (targets, [])
        return engine.describe(engine.elimination(found, wanted, keep, local=True))

    def sample(
        self, n: int, evidence: Findings = None, *, do: Findings = None, seed: int = 0
    ) -> pd.DataFrame:
        """Draw independent rows from the network, or exactly from its posterior."""
        tables, rng = self._engine.tables, np.random.default_rng(check_whole("seed", seed, least=0))
        values = sampling.draw(
            self._engine, evidence_for(self, evidence, do), check_whole("n", n), rng
        )
        return sampling.decoded(tables, {variable: values[variable] for variable in self._graph})

    def likelihood_weighting(
        self, evidence: Findings = None, *, do: Findings = None, n: int = 100_000, seed: int = 0
    ) -> weighting.WeightedSamples:
        """Estimate the posterior from `n` weighted draws, where exact inference costs too much.

        Every draw agrees with the evidence, and is weighted by the chance of that evidence.
        """
        tables, rng = self._engine.tables, np.random.default_rng(check_whole("seed", seed, least=0))
        found = evidence_for(self, evidence, do)
        return weighting.likelihood_weighting(tables, found, check_whole("n", n), rng)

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
        scores = batch_of(self, frame, skip_unknown).log_likelihood()
        return pd.Series(scores, frame.index, name="log_likelihood")

    def predict(
        self, frame: pd.DataFrame, variable: Hashable, *, skip_unknown: bool = False
    ) -> pd.Series:
        """Return a variable's most probable state, or its posterior mean, for each row.

        Its own column, if there is one, is ignored. See `log_likelihood` for the rest.
        """
        guesses = batch_of(self, frame, skip_unknown, [variable]).best_guesses(variable)
        return pd.Series(guesses, frame.index, name=variable)

    def predict_proba(
        self, frame: pd.DataFrame, variable: Hashable, *, skip_unknown: bool = False
    ) -> pd.DataFrame:
        """Return a discrete variable's posterior, rows × states. See `predict`."""
        if (states := axis_of(self, variable).states) is None:
            raise DataError(f"{variable!r} is continuous; use predict or predict_quantiles")
        batch = batch_of(self, frame, skip_unknown, [variable])
        return pd.DataFrame(
            batch.posteriors(variable, lambda found: found.rows, len(states)),
            frame.index,
            states.view(),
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
        if not axis_of(self, variable).basis:
            raise DataError(f"{variable!r} is discrete; use predict or predict_proba")
        chances = check_levels(levels).ravel()
        batch = batch_of(self, frame, skip_unknown, [variable])
        found = batch.posteriors(
            variable, lambda densities: densities.quantiles(chances), len(chances)
        )
        return pd.DataFrame(found, frame.index, chances)

    def impute(self, frame: pd.DataFrame, *, skip_unknown: bool = False) -> pd.DataFrame:
        """Return a copy of a table with each missing cell predicted from the rest of its row."""
        batch, result = batch_of(self, frame, skip_unknown), frame.copy()
        for variable, cells in batch.cells.items():
            if len(rows := np.flatnonzero(np.isnan(cells))):
                result[variable] = filled(frame[variable], rows, batch.best_guesses(variable, rows))
        return result

    def to_networkx(self) -> nx.DiGraph:
        """Return the graph, with each distribution as the table that inference uses."""
        return self._graph.copy()

    def _to_state_(self) -> dict[str, Any]:
        graph = self.to_networkx()
        for _, attributes in graph.nodes(data=True):
            del attributes["distribution"]
        return {
            "graph": graph,
            "tables": [self.conditional(variable) for variable in graph],
            "order": self._engine.requested_order,
            "memory_limit": self._settings.memory_limit,
            "errors": self._errors,
        }

    @classmethod
    def _from_state_(cls, state: Mapping[str, Any]) -> Self:
        graph = state["graph"]
        for variable, table in zip(graph, state["tables"], strict=True):
            graph.nodes[variable]["distribution"] = distribution_of(table)
        net = cls(graph, order=state["order"], memory_limit=state["memory_limit"])
        net._errors = state["errors"]
        return net

    def __getstate__(self) -> dict[str, Any]:
        # Pickle refuses most users' functions, so a copy has the tables in their place.
        return {**vars(self), "_nodes": read_nodes(self._graph)}

    def _repr_html_(self) -> str:
        return html_view(self, {"Variables": self.summary()})

    def __repr__(self) -> str:
        continuous = sum(node.states is None for node in self._nodes.values())
        kinds = f"{len(self._graph) - continuous} discrete and {continuous} continuous variables"
        return f"<{type(self).__name__}: {kinds}, {counted(self._graph.number_of_edges(), 'arc')}>"


def axis_of(net: HybridNetwork, variable: Hashable) -> Axis:
    check_variables(net._engine.tables, [variable])
    return net._engine.tables[variable].head


def batch_of(
    net: HybridNetwork, frame: pd.DataFrame, skip_unknown: bool, ignored: Sequence[Hashable] = ()
) -> Batch:
    return Batch(net._engine, frame, net._missing, skip_unknown, ignored)


def evidence_for(net: HybridNetwork, evidence: Findings, do: Findings) -> Evidence:
    found = read_evidence(net._engine.tables, evidence, do)
    warn_of_coarse_splits(net._engine.tables, net._errors, found)
    return found


def read_targets(net: HybridNetwork, variable: Any) -> list[Hashable]:
    """Check one variable or several, and list them."""
    if isinstance(variable, set | Mapping):
        raise DataError(
            f"ask about one variable or a list of them, not {variable!r}; evidence comes second"
        )
    is_several = isinstance(variable, list | pd.Index | np.ndarray) or (
        isinstance(variable, tuple) and variable not in net._graph
    )
    targets = list(variable) if is_several else [variable]
    check_variables(net._engine.tables, targets)
    return targets


def distribution_of(table: Conditional) -> Continuous | Discrete:
    states = Table(table).head.labels
    return Continuous(table) if states is None else Discrete(states, table)


def _describe(table: Table) -> dict[str, Any]:
    parents = [
        f"{parent} ({axis.size} {type(axis.basis).__name__.lower()})" if axis.basis else str(parent)
        for parent, axis in table.given.items()
    ]
    sizes = {"parents": ", ".join(parents), "coefficients": table.coefficients.size}
    return {**table.head.describe(), **sizes}
