"""Answer from the user's own functions: on grids if they are affordable, and else by sampling."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._refine.approach import approach, is_all_ranges, turning_runs
from graphirl.bn._refine.grid import no_better_than, solve_on_grids
from graphirl.bn._refine.importance import solve_by_sampling
from graphirl.bn._refine.question import Question, Solved, ancestors, independent_parts
from graphirl.bn._refine.rejection import draw_by_rejection
from graphirl.bn._specification.forward import Values
from graphirl.bn._specification.functions import UserFunction
from graphirl.bn._specification.nodes import Node
from graphirl.errors import LimitError, ModelError, offenders
from graphirl.progress import counting

_ANSWERS_KEPT = 64
_ANY_ERROR = 1e3  # for evidence that only has to be possible
_WITNESSES = 8  # runs that are tried for such evidence first
_UNMISSABLE, _MISSABLE = 1e-3, 1e-5
_SUSPECT_RATIO = 1.7  # of subset simulation's rough estimate to an answer
_OPINIONS = 4  # such estimates, all of which have to be that far above it for a warning
_FEW_DIMENSIONS = 12  # up to which draws come from sampling, whose draws meet the evidence exactly


class ChangedFunction(ModelError):
    """A user's function no longer gives what it gave when the network was built."""


class Solver:
    """Keeps its latest answers. Each is seeded, so a kept one is the same as a new one."""

    def __init__(
        self,
        nodes: Mapping[Hashable, Node],
        functions: Mapping[Hashable, Sequence[UserFunction]],
        memory_limit: float,
    ) -> None:
        self._nodes, self._functions, self._memory_limit = nodes, functions, memory_limit
        self._kept: dict[Any, Solved] = {}

    @counting("refining")
    def findings(
        self,
        evidence: Evidence,
        wanted: Sequence[Hashable],
        rtol: float,
        settled: Collection[Hashable] = (),
    ) -> dict[Hashable, tuple[Any, str]]:
        """Each wanted variable's finding and method.

        `settled` variables have a checked posterior, so the evidence around them is possible.
        """
        found = {}
        for part in independent_parts(self._nodes, evidence, wanted):
            if not part.wanted:
                if not (any(v in settled for v in part.hidden) or self._is_possible(part)):
                    raise evidence.impossible()
                continue
            solved = self._solve(part, rtol)
            if solved.log_evidence == -np.inf:
                raise evidence.impossible()
            if len(solved.findings) < len(part.wanted):
                raise LimitError(f"no method found the posterior of {offenders(part.wanted)}")
            found.update({v: (finding, solved.method) for v, finding in solved.findings.items()})
        return found

    @counting("refining")
    def log_ratio(self, evidence: Evidence, given: Evidence | None, rtol: float) -> Solved:
        """The log-probability of some evidence, given a part of it or given nothing."""
        above, below = (
            {_key(part): part for part in independent_parts(self._nodes, own, ())} if own else {}
            for own in (evidence, given)
        )
        signs = {key: (key in above) - (key in below) for key in above | below}
        each = rtol / max(sum(map(abs, signs.values())), 1) ** 0.5
        total, errors, methods = 0.0, [0.0], {"exact"}
        for key, part in (below | above).items():
            if not signs[key]:
                if given and not self._is_possible(part):
                    raise given.impossible()
                continue
            solved = self._solve(part, each)
            if given and key in below and solved.log_evidence == -np.inf:
                raise given.impossible()
            total += signs[key] * solved.log_evidence
            errors.append(solved.log_error)
            methods.add(solved.method)
        method = next(name for name in ("sampling", "grid", "exact") if name in methods)
        return Solved(total, float(np.hypot.reduce(errors)), {}, method)

    @counting("refining")
    def draws(self, evidence: Evidence, n: int, seed: int, rtol: float) -> tuple[Values, float]:
        """Posterior draws of the random variables that bear on the evidence, and their error."""
        values: Values = {}
        error = 0.0
        for number, part in enumerate(independent_parts(self._nodes, evidence, ())):
            wanted = tuple(v for v in part.hidden if not part.nodes[v].rule)
            solved = self._choose(replace(part, wanted=wanted, seed=(seed, number)), rtol, n)
            if solved.log_evidence == -np.inf or solved.draws is None:
                raise evidence.impossible()
            values.update({variable: solved.draws[variable] for variable in wanted})
            error = max(error, solved.error)
        return values, error

    @counting("refining")
    def exact_draws(self, evidence: Evidence, n: int, rng: np.random.Generator) -> Values | None:
        """Independent draws of the evidence's ancestors, if that evidence is common enough."""
        question = Question(ancestors(self._nodes, evidence, ()), evidence, ())
        try:
            self.check_functions(question.owners)
        except ChangedFunction:
            return None
        return draw_by_rejection(question, n, rng)

    def check_functions(self, variables: Sequence[Hashable]) -> None:
        owners = {held: v for v in variables for held in self._functions.get(v, ())}
        if changed := [variable for held, variable in owners.items() if held.has_changed()]:
            raise ChangedFunction(
                f"the function of {offenders(changed)} no longer gives what it gave when the "
                "network was built. It is random, or reads something that has changed since"
            )

    def _is_possible(self, question: Question) -> bool:
        """One run that meets the evidence proves it, and costs far less than an integral."""
        self.check_functions(question.owners)
        scores = np.random.default_rng(0).standard_normal((len(question.hidden), _WITNESSES))
        runs = question.run(dict(zip(question.hidden, scores, strict=True)), _WITNESSES)
        is_met = runs.log_weights.max() > -np.inf and not runs.undefined
        return is_met or self._solve(question, _ANY_ERROR).log_evidence > -np.inf

    def _solve(self, question: Question, rtol: float) -> Solved:
        if (key := (_key(question), rtol)) not in self._kept:
            if len(self._kept) >= _ANSWERS_KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = self._choose(question, rtol, 0)
        return self._kept[key]

    def _choose(self, question: Question, rtol: float, n_draws: int) -> Solved:
        """The cheapest good answer, with a second look at evidence that seems very rare."""
        solved = self._first_answer(question, rtol, n_draws)
        is_missed = solved.log_evidence == -np.inf
        is_doubted = solved.log_evidence < np.log(_MISSABLE) and is_all_ranges(question)
        if solved.method == "exact" or question.pinned or not (is_missed or is_doubted):
            return solved

        def around(hits: Values) -> Solved | None:
            again = solve_on_grids(replace(question, hits=hits), rtol, self._memory_limit, n_draws)
            return again if again and again.log_evidence > -np.inf else None

        if (near := approach(question)) is None:
            tries = map(around, turning_runs(question) if is_missed else ())
            return next(filter(None, tries), solved)
        hits, log_chance = near
        if log_chance < solved.log_evidence + np.log(_SUSPECT_RATIO):
            return solved
        if (again := around(hits)) and again.log_evidence > solved.log_evidence + rtol:
            solved = again  # missing a region can only lower a probability
        elif is_missed:
            return Solved(log_chance, np.inf, {}, "sampling")
        if not is_all_ranges(question):
            return solved
        for seed in range(1, _OPINIONS):
            if log_chance > solved.log_evidence + np.log(_SUSPECT_RATIO):
                near = approach(replace(question, seed=seed))
                log_chance = min(log_chance, near[1]) if near else log_chance
        gap = log_chance - solved.log_evidence
        return (
            no_better_than(solved, np.expm1(min(gap, 10)))
            if gap > np.log(_SUSPECT_RATIO)
            else solved
        )

    def _first_answer(self, question: Question, rtol: float, n_draws: int) -> Solved:
        self.check_functions(question.owners)
        size = sum(not question.nodes[variable].rule for variable in question.hidden)
        sampled = None
        if n_draws and 0 < size <= _FEW_DIMENSIONS and not question.pinned:
            sampled = solve_by_sampling(question, rtol, n_draws)
            if sampled.draws and sampled.error <= rtol:
                return sampled
        gridded = solve_on_grids(question, rtol, self._memory_limit, n_draws)
        if (
            gridded
            and gridded.error <= rtol
            and (gridded.log_evidence > -np.inf or gridded.method == "exact")
        ):
            return gridded
        sampled = sampled or solve_by_sampling(question, rtol, n_draws)
        if gridded and sampled.log_evidence == -np.inf and _is_mere_blur(gridded, question):
            return sampled._replace(log_error=np.inf)
        found = [
            solved for solved in (gridded, sampled) if solved and solved.log_evidence > -np.inf
        ]
        if question.pinned and not (found or gridded):
            raise LimitError(
                f"{offenders(question.pinned)} is observed exactly, which takes a grid, and this "
                "one would be too large. Give a narrow bn.Interval, or add noise to it"
            )
        return min(found, key=lambda solved: solved.error, default=sampled)


def _is_mere_blur(gridded: Solved, question: Question) -> bool:
    """Whether an unsettled grid gives the evidence a chance that draws could not have missed."""
    seen = (question.nodes[v] for v in question.evidence.points if v in question.nodes)
    is_a_chance = all(node.states is not None for node in seen)
    return is_a_chance and gridded.log_evidence > np.log(_UNMISSABLE)


def _key(question: Question) -> Hashable:
    evidence = question.evidence
    soft = {v: w.tobytes() if isinstance(w, np.ndarray) else w for v, w in evidence.weights.items()}
    return (
        tuple(question.nodes),
        tuple(evidence.points.items()),
        tuple(soft.items()),
        question.wanted,
    )
