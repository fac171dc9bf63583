"""The joint posterior of a few variables."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from graphirl.bn._infer.engine import Engine
from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._infer.sampling import decoded, draw
from graphirl.errors import DataError, check_whole, offenders
from graphirl.labels import label_index
from graphirl.motbf import Density
from graphirl.motbf.internal import Axis, Window, check_variables, row_blocks
from graphirl.notebook import html_view


@dataclass(frozen=True, eq=False, repr=False)
class JointPosterior:
    """The posterior of several variables, at least one of them continuous.

    It stays in factorised form, and each method is an exact query.
    """

    variables: tuple[Hashable, ...]
    _engine: Engine
    _evidence: Evidence
    _log_evidence: float

    def pdf(self, values: Mapping[Hashable, Any]) -> Any:
        """Return the density at a value of each variable, or at arrays of them that broadcast."""
        if set(values) != set(self.variables):
            raise DataError(
                f"pdf needs a value for each of {offenders(self.variables)}, and no other"
            )
        encoded = {v: self._head(v).encode(v, x) for v, x in values.items()}
        try:
            arrays = np.broadcast_arrays(*encoded.values())
        except ValueError:
            shapes = {variable: array.shape for variable, array in encoded.items()}
            raise DataError(f"the values' shapes do not broadcast: {shapes}") from None
        points = {variable: array.ravel() for variable, array in zip(values, arrays, strict=True)}
        heights, soft = np.ones(arrays[0].size), self._evidence.weights
        for variable in (variable for variable in points if variable in soft):
            heights *= self._head(variable).weigh(soft[variable], points[variable])
        schedule = self._engine.elimination(self._with_points(points))
        for block in row_blocks(len(heights), schedule.memory):
            evidence = self._with_points({v: x[block] for v, x in points.items()})
            heights[block] *= np.exp(
                self._engine.run(schedule, evidence).log_total - self._log_evidence
            )
        return heights.reshape(arrays[0].shape)[()]

    def marginal(self, variable: Hashable) -> Density | pd.Series:
        """Return the posterior of one of the variables."""
        check_variables(dict.fromkeys(self.variables), [variable])
        return marginal(self._engine, self._evidence, variable)

    def mean(self) -> pd.Series:
        """Return the mean of each continuous variable."""
        continuous = [v for v in self.variables if self._head(v).basis]
        return pd.Series([self.marginal(v).mean() for v in continuous], label_index(continuous))

    def cov(self) -> pd.DataFrame:
        """Return the covariances of the continuous variables."""
        means = self.mean()
        table = np.empty((len(means), len(means)))
        for pair in combinations_with_replacement(range(len(means)), 2):
            weights = dict(self._evidence.weights)
            for n in pair:
                window = weights.get(means.index[n], Window())
                weights[means.index[n]] = window._replace(
                    centre=means.iloc[n], power=window.power + 1
                )
            evidence = replace(self._evidence, weights=weights)
            result, log_scale, _ = self._engine.run(self._engine.elimination(evidence), evidence)
            table[pair] = table[pair[::-1]] = (result * np.exp(log_scale - self._log_evidence))[0]
        return pd.DataFrame(table, means.index, means.index)

    def rvs(self, size: int = 1, random_state: Any = None) -> pd.DataFrame:
        """Draw samples. `random_state` is a seed or a NumPy generator."""
        rng = np.random.default_rng(random_state)
        values = draw(self._engine, self._evidence, check_whole("size", size), rng)
        return decoded(self._engine.tables, {v: values[v] for v in self.variables})

    def _head(self, variable: Hashable) -> Axis:
        return self._engine.tables[variable].head

    def _with_points(self, points: Mapping[Hashable, np.ndarray]) -> Evidence:
        soft = {v: weight for v, weight in self._evidence.weights.items() if v not in points}
        return replace(self._evidence, points={**self._evidence.points, **points}, weights=soft)

    def _repr_html_(self) -> str:
        return html_view(self, {"Means": self.mean().rename("mean"), "Covariances": self.cov()})

    def __repr__(self) -> str:
        return f"<JointPosterior of {offenders(self.variables)}>"


def marginal(engine: Engine, evidence: Evidence, variable: Hashable) -> Density | pd.Series:
    head = engine.tables[variable].head
    if variable not in evidence.points:
        return engine.ask(evidence, [variable]).marginals[variable].labelled(variable)
    if head.basis:
        raise DataError(
            f"{variable!r} is fixed at {evidence.points[variable]:g}, so it has no density"
        )
    if engine.log_evidence(evidence)[0] == -np.inf:
        raise evidence.impossible()
    return head.marginal(1.0 * (head.points == evidence.points[variable])[None]).labelled(variable)


def joint(
    engine: Engine, evidence: Evidence, variables: Sequence[Hashable]
) -> JointPosterior | pd.Series:
    if not variables or len(set(variables)) < len(variables):
        raise DataError("a joint posterior needs a list of distinct variables")
    if fixed := [variable for variable in variables if variable in evidence.points]:
        raise DataError(f"the evidence fixes {offenders(fixed)}; leave it out of the query")
    heads = [engine.tables[variable].head for variable in variables]
    if any(head.basis for head in heads):
        if (log_evidence := engine.log_evidence(evidence)[0]) == -np.inf:
            raise evidence.impossible()
        return JointPosterior(tuple(variables), engine, evidence, log_evidence)
    table = engine.ask(evidence, keep=variables).result[0].clip(0)
    codes = np.indices(table.shape).reshape(table.ndim, -1)
    index = pd.MultiIndex(
        levels=[head.states for head in heads], codes=codes, names=list(variables)
    )
    return pd.Series(table.ravel() / table.sum(), index, name="probability")
