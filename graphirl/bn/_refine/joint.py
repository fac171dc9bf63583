"""Checked answers about several variables at once: joint posteriors, and draws."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from graphirl.bn._infer import joint, sampling, weighting
from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._refine.answers import UNCHECKED, Answers, covers, with_accuracy
from graphirl.bn._refine.findings import discrete_finding
from graphirl.bn._refine.question import Question, ancestors
from graphirl.bn._specification.forward import Values, run_forward
from graphirl.bn._specification.laws import check_runs
from graphirl.errors import DataError, GraphIRLWarning, check_whole, offenders
from graphirl.labels import label_index
from graphirl.motbf.internal import Axis, check_variables
from graphirl.progress import count_step, counting

_DRAWS_FOR_CORRELATIONS = 100_000
_DRAWS_AT_ONCE = 50_000
_UNSEEN_ERROR = 2.0  # over √n: a quarter of the noise in the outer 5% of n draws
_FEW_POINTS = 100  # at which a joint density is worked out one point at a time


def one_posterior(answers: Answers, evidence: Evidence, variable: Hashable, rtol: float) -> Any:
    if variable not in evidence.points:
        return answers.marginals(evidence, [variable], rtol)[variable]
    certain = joint.certain(variable, answers.nodes[variable].states, evidence)
    if answers.log_evidence(evidence, np.inf) == -np.inf:
        raise evidence.impossible()
    return with_accuracy(certain, 0.0, "exact")


@counting("refining")
def joint_posterior(
    answers: Answers,
    axes: Mapping[Hashable, Axis],
    evidence: Evidence,
    variables: Sequence[Hashable],
    rtol: float,
) -> Any:
    joint.check_free(evidence, variables)
    if not any(axes[variable].basis for variable in variables):
        chances, error, method = _joint_table(answers, evidence, variables, rtol)
        if not answers.is_checkable(evidence, variables):
            error, method = np.nan, UNCHECKED
        return with_accuracy(joint.labelled_table(chances, variables, axes), error, method)
    log_evidence = answers.log_evidence(evidence, np.inf)
    if log_evidence == -np.inf:
        raise evidence.impossible()
    if _tables_are_right(answers, evidence, variables, rtol):
        plain = joint.joint(answers.engine, evidence, variables)
        if answers.approximated.isdisjoint(ancestors(answers.nodes, evidence, variables)):
            return plain
    else:
        plain = None
    return _CheckedJoint(
        tuple(variables), answers.engine, evidence, log_evidence, answers, axes, rtol, plain
    )


def draw(answers: Answers, evidence: Evidence, n: int, seed: int, rtol: float) -> Values:
    """Posterior draws of every variable, in encoded values."""
    rng, nodes = np.random.default_rng(seed), answers.nodes
    above = [v for v in ancestors(nodes, evidence, ()) if v not in evidence.points]
    values: dict[Hashable, Any] = dict(evidence.points)
    is_exact = answers.approximated.isdisjoint(ancestors(nodes, evidence, ()))
    needs_functions = not (is_exact and covers(answers.engine, evidence, above))
    # Small tables that pass their check come first, so that a saved copy gives the same draws.
    is_small = all(len(nodes[v].source.continuous) < 2 for v in ancestors(nodes, evidence, ()))
    if above and is_small and _tables_are_right(answers, evidence, above, rtol):
        values = sampling.draw_above(answers.engine, evidence, n, rng)
    elif above and needs_functions and (kept := answers.solver.exact_draws(evidence, n, rng)):
        values.update(kept)
    elif above and not is_small and _tables_are_right(answers, evidence, above, rtol):
        values = sampling.draw_above(answers.engine, evidence, n, rng)
    elif above:
        rtol = max(rtol, min(_UNSEEN_ERROR / n**0.5, 0.1))
        drawn, error = answers.solver.draws(evidence, n, seed, rtol)
        answers.warn_if_over("the distribution of these draws", error, rtol, evidence)
        values.update(drawn)
    elif answers.log_evidence(evidence, np.inf) == -np.inf:
        raise evidence.impossible()
    rest = {variable: node for variable, node in nodes.items() if variable not in values}
    if answers.approximated.isdisjoint(rest) and rest.keys() <= answers.engine.tables.keys():
        return sampling.draw_below(answers.engine, values, n, rng)
    answers.solver.check_functions(list(rest))
    runs = run_forward(rest, n, partial(_normals, rng, n), values, {})
    check_runs(rest, runs.values, runs.undefined)
    return runs.values


@counting("drawing")
def weighted_draws(
    answers: Answers, axes: Mapping[Hashable, Axis], evidence: Evidence, n: int, seed: int
) -> weighting.WeightedSamples:
    rng, engine = np.random.default_rng(seed), answers.engine
    if not answers.approximated and covers(engine, evidence, list(axes)):
        return weighting.likelihood_weighting(engine.tables, evidence, n, rng)
    nodes = {v: node for v, node in answers.nodes.items() if v not in evidence.forced}
    answers.solver.check_functions(list(nodes))
    batches = []
    for size in np.diff(np.append(np.arange(0, n, _DRAWS_AT_ONCE), n)):
        scores = partial(_normals, rng, size)
        batches.append(run_forward(nodes, size, scores, evidence.points, evidence.weights))
        check_runs(nodes, batches[-1].values, batches[-1].undefined)
        count_step()
    values = {v: np.concatenate([runs.values[v] for runs in batches]) for v in axes}
    log_weights = np.concatenate([runs.log_weights for runs in batches])
    if log_weights.max() == -np.inf and (pinned := Question(nodes, evidence, ()).pinned):
        raise DataError(
            f"no draw meets the exact value of {offenders(pinned)}; use query, or a bn.Interval"
        )
    return weighting.weighted(axes, values, log_weights)


def _normals(rng: np.random.Generator, n: int, variable: Hashable) -> np.ndarray:
    return rng.standard_normal(n)


def _tables_are_right(
    answers: Answers, evidence: Evidence, variables: Sequence[Hashable], rtol: float
) -> bool:
    if not all(variable in answers.engine.tables for variable in variables):
        return False
    is_exact = answers.approximated.isdisjoint(ancestors(answers.nodes, evidence, variables))
    if is_exact and covers(answers.engine, evidence, ()):
        return True
    first, second = answers.from_tables(evidence, variables)
    if first is None or second is None:
        return False
    pairs = ((first.marginals[v], second.marginals[v]) for v in variables)
    return first is second or all(
        answers.finding(*pair, evidence, rtol).error <= rtol for pair in pairs
    )


def _joint_table(
    answers: Answers, evidence: Evidence, variables: Sequence[Hashable], rtol: float
) -> tuple[np.ndarray, float, str]:
    """From the tables if they pass, and else one variable at a time, given those before it."""
    if len(variables) > 1:
        first, second = answers.from_tables(evidence, (), keep=variables)
        if first and second:
            chances = _normalised(first.result[0])
            if first is second:
                return chances, 0.0, "tables"
            errors = discrete_finding(chances, abs(chances - _normalised(second.result[0]))).errors
            if errors.max() <= rtol:
                return chances, float(errors.max()), "tables"
    head, *rest = variables
    own = answers.marginals(evidence, [head], rtol)[head]
    chances, error, method = own.to_numpy(), own.attrs["error"], own.attrs["method"]
    if not rest:
        return chances, error, method
    table, worst = np.zeros([len(answers.nodes[v].states) for v in variables]), 0.0  # type: ignore[arg-type]
    for state in np.flatnonzero(chances).tolist():
        given, _ = evidence.at(head, state)
        table[state], inner_error, inner_method = _joint_table(answers, given, rest, rtol)
        table[state] *= chances[state]
        worst, method = (
            max(worst, inner_error),
            method if inner_method == "tables" else inner_method,
        )
    return table, float(np.hypot(error, worst)), method


def _normalised(table: np.ndarray) -> np.ndarray:
    chances = np.maximum(table, 0.0, order="C")
    chances /= chances.sum()
    return chances


@dataclass(frozen=True, eq=False, repr=False)
class _CheckedJoint(joint.JointPosterior):
    """`_plain` is the tables' own joint posterior, if their marginals passed the check."""

    _answers: Answers
    _axes: Mapping[Hashable, Axis]
    _rtol: float
    _plain: joint.JointPosterior | None

    def marginal(self, variable: Hashable) -> Any:
        check_variables(dict.fromkeys(self.variables), [variable])
        return one_posterior(self._answers, self._evidence, variable, self._rtol)

    def cov(self) -> pd.DataFrame:
        if self._plain:
            return self._plain.cov()
        names = [variable for variable in self.variables if self._axes[variable].basis]
        values = draw(self._answers, self._evidence, _DRAWS_FOR_CORRELATIONS, 0, self._rtol)
        deviations = np.array([self.marginal(variable).std() for variable in names])
        with np.errstate(invalid="ignore", divide="ignore"):  # a constant has no correlation
            correlations = np.nan_to_num(np.corrcoef([values[variable] for variable in names]))
        index = label_index(names)
        return pd.DataFrame(correlations * np.outer(deviations, deviations), index, index)

    def rvs(self, size: int = 1, random_state: Any = None) -> pd.DataFrame:
        seed = int(np.random.default_rng(random_state).integers(2**62))
        values = draw(self._answers, self._evidence, check_whole("size", size), seed, self._rtol)
        return sampling.decoded(self._axes, {v: values[v] for v in self.variables})

    def _head(self, variable: Hashable) -> Axis:
        return self._axes[variable]

    @counting("refining")
    def _heights(self, points: Mapping[Hashable, np.ndarray]) -> np.ndarray:
        n = len(next(iter(points.values())))
        if self._plain and n > _FEW_POINTS:
            return self._plain._heights(points)
        if n > _FEW_POINTS:
            warnings.warn(
                f"the tables are too coarse for this joint density, so each of its {n:,} points is "
                "a query of its own; rvs is a much quicker way to draw it",
                GraphIRLWarning,
                stacklevel=3,
            )
        logs = np.full(n, -self._answers.log_evidence(self._evidence, self._rtol))
        for row in range(n):
            evidence = self._evidence
            for variable, values in points.items():
                evidence, log_weight = evidence.at(variable, values[row].item())
                logs[row] += log_weight
            logs[row] += self._answers.log_evidence(evidence, self._rtol)
        return np.exp(logs)

    def __repr__(self) -> str:
        return joint.JointPosterior.__repr__(self)
