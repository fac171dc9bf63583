"""Give each answer to a tolerance, by the cheapest means that meets it, or warn that none does.

The tables answer first, and a second set checks them. What fails goes to the solver. A rare state
or a far tail is then a question of its own, with that event as evidence, so that its error is
relative too.
"""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from graphirl.bn._compile.settings import Settings
from graphirl.bn._infer.engine import Engine, Schedule
from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._refine.check import compare, second_engine
from graphirl.bn._refine.estimate import Estimate
from graphirl.bn._refine.findings import ContinuousFinding, DiscreteFinding, discrete_finding
from graphirl.bn._refine.question import ancestors
from graphirl.bn._refine.solver import ChangedFunction, Solver
from graphirl.bn._specification.nodes import Node
from graphirl.errors import DataError, GraphIRLWarning, LimitError, ModelError, offenders
from graphirl.motbf.internal import Marginal, Outcome, Posterior, Probabilities, Window
from graphirl.progress import counting

RTOL = 0.02
UNCHECKED = "unchecked tables"
_RAREST = 1e-10  # states that share less than this are not told apart any further
Variables = Sequence[Hashable]


class Answers:
    """`lost` are the variables whose tables approximate functions that are no longer known."""

    def __init__(
        self,
        nodes: Mapping[Hashable, Node],
        engine: Engine,
        solver: Solver,
        settings: Settings,
        lost: set[Hashable],
    ) -> None:
        self.nodes, self.engine, self.solver, self._settings = nodes, engine, solver, settings
        self.lost = lost
        self.approximated = {v for v in engine.tables if nodes[v].is_approximated}
        # A threshold's table has zeros, which may stand for a chance that it missed.
        self._thresholds = {
            v
            for v in self.approximated
            if nodes[v].states is not None and not engine.tables[v].coefficients.all()
        }
        # On the few cells that three parents get, its error jumps about, and could match by chance.
        self._erratic = {v for v in self._thresholds if len(nodes[v].source.continuous) > 2}

    def distrust(self, variables: Iterable[Hashable]) -> None:
        """Spend no check on these tables, which are known to fall short of their functions."""
        self._erratic.update(variables)

    def marginals(
        self, evidence: Evidence, wanted: Variables, rtol: float, is_whole: bool = False
    ) -> dict[Hashable, Any]:
        """Labelled posteriors. With `is_whole`, all that have tables are wanted."""
        tabled = [variable for variable in wanted if variable in self.engine.tables]
        first, second = (
            self.from_tables(evidence, tabled, is_whole=is_whole) if tabled else (None, None)
        )
        if first and first is second and len(tabled) == len(wanted) and not self.lost:
            return {v: labelled(v, first.marginals[v], 0.0, "tables") for v in wanted}
        found = {}
        for v in tabled if first and second else ():
            assert first and second
            finding = self.finding(first.marginals[v], second.marginals[v], evidence, rtol)
            if finding.error <= rtol:
                found[v] = finding, "tables"
        try:
            with counting("refining"):
                if rest := [variable for variable in wanted if variable not in found]:
                    found.update(self.solver.findings(evidence, rest, rtol, found))
                return {v: self._present(v, *found[v], evidence, rtol) for v in wanted}
        except ChangedFunction as change:
            marginals = _fall_back(first if tabled == list(wanted) else None, change).marginals
            return {v: labelled(v, marginals[v], np.nan, UNCHECKED) for v in wanted}

    def log_evidence(self, evidence: Evidence, rtol: float) -> Estimate:
        first, second = self.from_tables(evidence, ())
        if first and second and (error := self._log_error(first, second)) <= rtol:
            return self._estimate(first.log_total[0], error, "tables", evidence)
        try:
            solved = self.solver.log_ratio(evidence, None, rtol)
        except ChangedFunction as change:
            return Estimate(_fall_back(first, change).log_total[0], np.nan, UNCHECKED)
        self.warn_if_over("the probability of the evidence", solved.log_error, rtol, evidence)
        return self._estimate(solved.log_evidence, solved.log_error, solved.method, evidence)

    def probability(self, both: Evidence | None, given: Evidence, rtol: float) -> Estimate:
        """`both` is the event and the evidence together, or None if they cannot both hold."""
        if both is None:
            if self.log_evidence(given, np.inf) == -np.inf:
                raise given.impossible()
            return Estimate(0.0)
        if lost := [v for v in ancestors(self.nodes, both, ()) if v in self.lost]:
            warnings.warn(
                f"this probability cannot be checked, since only a table is left of "
                f"{offenders(lost)}. Build the network again; only formulas are saved",
                GraphIRLWarning,
                stacklevel=3,
            )
        pairs = None
        if self.approximated.isdisjoint(ancestors(self.nodes, both, ())):
            pairs = self._pairs(both, given)
        if not pairs:
            solved = self.solver.log_ratio(both, given, rtol)
            log, error, method = solved.log_evidence, solved.log_error, solved.method
            pairs = self._pairs(both, given) if error > rtol else None
        if pairs:
            logs = [first.log_total[0] for first, _ in pairs]
            from_tables = sum(self._log_error(*pair) for pair in pairs)
            if from_tables <= rtol:
                log, error, method = logs[0] - logs[1], from_tables, "tables"
        self.warn_if_over("this probability", error, rtol, both)
        chance = min(float(np.exp(log)), 1.0)
        gap = chance * np.expm1(min(error, 50)) if error < np.inf else np.inf
        return self._estimate(chance, gap, method, both)

    def from_tables(
        self, evidence: Evidence, wanted: Variables, keep: Variables = (), is_whole: bool = False
    ) -> tuple[Outcome | None, Outcome | None]:
        """The tables' outcome and the check's: the same one if the tables are exact.

        Either is None if those tables cannot answer.
        """

        def ask(engine: Engine) -> tuple[Schedule, Outcome]:
            if is_whole:
                schedule = engine.propagation(evidence)
            else:
                schedule = engine.elimination(evidence, wanted, keep, local=bool(wanted or keep))
            return schedule, engine.answer(schedule, evidence)

        if not covers(self.engine, evidence, keep):
            return None, None
        try:
            schedule, first = ask(self.engine)
        except (DataError, LimitError) as error:
            if not self.approximated.isdisjoint(ancestors(self.nodes, evidence, [*wanted, *keep])):
                return None, None
            if wanted or keep or isinstance(error, LimitError):
                raise
            return (impossible := Outcome(np.zeros(1), 0.0, {})), impossible
        if self.approximated.isdisjoint(schedule.nodes):
            return first, first
        if not self._erratic.isdisjoint(schedule.nodes):
            return first, None
        if (second := self._second) and covers(second, evidence, ()):
            with suppress(DataError, LimitError):
                return first, ask(second)[1]
        return first, None

    def finding(self, first: Marginal, second: Any, evidence: Evidence, rtol: float) -> Any:
        if first is second:
            if isinstance(first, Probabilities):
                return DiscreteFinding(first.rows[0], np.zeros(len(first.states)))
            return ContinuousFinding(first.basis, first.rows[0])
        if not isinstance(first, Probabilities):
            return compare(first, second, rtol)
        chances, others = first.rows[0], second.rows[0]
        finding = discrete_finding(chances, np.abs(chances - others))
        if not (self._thresholds or any(isinstance(w, Window) for w in evidence.weights.values())):
            finding.errors[chances + others == 0] = 0.0
        return finding

    def warn_if_over(
        self, what: str, error: float, rtol: float, evidence: Evidence, wanted: Variables = ()
    ) -> None:
        if not error > rtol:
            return
        relevant = ancestors(self.nodes, evidence, wanted).values()
        hardest = max(
            reversed(relevant),
            key=lambda node: sum(p not in evidence.points for p in node.source.continuous),
        ).variable
        size = f"{error:.1%}" if error < 1 else "100% or more"
        warnings.warn(
            f"{what} may be off by {size}, where rtol is {rtol:.2g}. The hardest variable to "
            f"integrate is {getattr(hardest, 'owner', hardest)!r}: write it as "
            "a formula, give it fewer continuous parents or narrower priors, or raise rtol",
            GraphIRLWarning,
            stacklevel=4,
        )

    def is_checkable(self, evidence: Evidence, wanted: Variables = ()) -> bool:
        return not self.lost or self.lost.isdisjoint(ancestors(self.nodes, evidence, wanted))

    @cached_property
    def _second(self) -> Engine | None:
        with suppress(ModelError, LimitError):  # the solver then answers everything
            self.solver.check_functions(list(self.engine.tables))
            return second_engine(self.nodes, self.engine, self._settings)
        return None

    def _pairs(self, *both: Evidence) -> list[tuple[Outcome, Outcome]] | None:
        pairs = [self.from_tables(evidence, ()) for evidence in both]
        complete = [(first, second) for first, second in pairs if first and second]
        if len(complete) == 2 and complete[1][0].log_total[0] == -np.inf:
            raise both[1].impossible()
        return complete if len(complete) == 2 else None

    def _log_error(self, first: Outcome, second: Outcome) -> float:
        if first is second:
            return 0.0
        gap = abs(first.log_total[0] - second.log_total[0])
        return gap + self._settings.tol

    def _estimate(self, value: float, error: float, method: str, evidence: Evidence) -> Estimate:
        if self.is_checkable(evidence):
            return Estimate(value, error, method)
        return Estimate(value, np.nan, UNCHECKED)

    def _present(
        self, variable: Hashable, finding: Any, method: str, evidence: Evidence, rtol: float
    ) -> Any:
        if isinstance(finding, DiscreteFinding):
            chances, error, method = self._with_rare_states(
                variable, finding, method, evidence, rtol
            )
        else:
            error = finding.error
        self.warn_if_over(f"the posterior of {variable!r}", error, rtol, evidence, [variable])
        if not self.is_checkable(evidence, [variable]):
            error, method = np.nan, UNCHECKED
        if isinstance(finding, DiscreteFinding):
            rows = Probabilities(self.nodes[variable].states, chances[None].copy())
            return labelled(variable, rows, error, method)
        return finding._replace(error=error).posterior(
            method, _Tails(self, variable, evidence, rtol)
        )

    def _with_rare_states(
        self,
        variable: Hashable,
        finding: DiscreteFinding,
        method: str,
        evidence: Evidence,
        rtol: float,
        scale: float = 1.0,
    ) -> tuple[np.ndarray, float, str]:
        """Ask again about the states that were too rare to be resolved beside the others."""
        chances, errors = finding
        is_rare = errors > rtol
        if is_rare.any():
            is_rare &= ~finding.is_common
            is_rare &= evidence.weights.get(variable, 1.0) > 0
        error = float(errors.max(where=~is_rare & (chances > 0), initial=0.0))
        if not is_rare.any() or scale < _RAREST:
            return chances, error, method
        narrowed = evidence.within(variable, 1.0 * is_rare)
        solved = self.solver.log_ratio(narrowed, evidence, rtol * 0.7)
        total, shares, own_error = min(np.exp(solved.log_evidence), 1.0), 1.0 * is_rare, 0.0
        if is_rare.sum() > 1 and total > 0:
            inner = self.solver.findings(narrowed, [variable], rtol * 0.7)[variable]
            shares, own_error, _ = self._with_rare_states(
                variable, *inner, narrowed, rtol * 0.7 if scale == 1 else rtol, scale * total
            )
        chances = np.where(is_rare, total * shares, (1 - total) * chances / chances[~is_rare].sum())
        if total * scale > _RAREST:
            error = max(error, float(np.hypot(solved.log_error, own_error)))
        return chances, error, solved.method if total > 0 else method


@dataclass(frozen=True)
class _Tails:
    """What a posterior density asks when it is taken beyond the range that it resolves."""

    answers: Answers
    variable: Hashable
    evidence: Evidence
    rtol: float

    def chance(self, low: float, high: float) -> float:
        return self._ratio(self.evidence.within(self.variable, Window(low, high)))

    def given(self, low: float, high: float) -> Posterior:
        narrowed = self.evidence.within(self.variable, Window(low, high))
        found = self.answers.solver.findings(narrowed, [self.variable], self.rtol)[self.variable]
        return self.answers._present(self.variable, *found, narrowed, self.rtol)

    def density_at(self, x: float) -> float:
        evidence, log_weight = self.evidence.at(self.variable, x)
        return 0.0 if log_weight == -np.inf else self._ratio(evidence) * np.exp(log_weight)

    def _ratio(self, both: Evidence) -> float:
        solved = self.answers.solver.log_ratio(both, self.evidence, self.rtol)
        self.answers.warn_if_over(
            f"this tail of {self.variable!r}", solved.log_error, self.rtol, both
        )
        return float(np.exp(solved.log_evidence))


def check_rtol(rtol: Any) -> None:
    if not (isinstance(rtol, Real) and 0 < float(rtol) < 1):
        raise ModelError(f"rtol must be a number between 0 and 1, not {rtol!r}")


def labelled(variable: Hashable, marginal: Marginal, error: float, method: str) -> Any:
    if not isinstance(marginal, Probabilities):
        return ContinuousFinding(marginal.basis, marginal.rows[0], error=error).posterior(method)
    return with_accuracy(marginal.labelled(variable), error, method)


def with_accuracy(chances: pd.Series, error: float, method: str) -> pd.Series:
    chances.attrs.update(error=error, method=method)
    return chances


def covers(engine: Engine, evidence: Evidence, keep: Variables) -> bool:
    """Whether the tables have these variables, and the values that the evidence names."""
    tables = engine.tables
    for variable, point in evidence.points.items():
        if variable not in tables:
            return False
        if (basis := tables[variable].head.basis) and not basis.domain[0] <= point <= basis.domain[
            1
        ]:
            return False
    for variable, soft in evidence.weights.items():
        if variable not in tables or callable(soft):
            return False
        basis = tables[variable].head.basis
        if basis and max(soft.low, basis.domain[0]) >= min(soft.high, basis.domain[1]):
            return False
    return all(variable in tables for variable in keep)


def _fall_back(outcome: Outcome | None, change: ChangedFunction) -> Outcome:
    if outcome is None:
        raise change
    warnings.warn(f"{change}, so this answer is unchecked", GraphIRLWarning, stacklevel=4)
    return outcome
