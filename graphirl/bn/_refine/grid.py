"""Integrate on grids that follow the posterior, and double them until the answer settles.

Each pass places its cells by the posteriors of the one before. Once those spread over many cells,
the number of cells is raised. Errors fall with the square of a cell's width, so the change from one
size to the next gives the error that is left (Richardson's rule), which is then widened by half.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import partial
from math import prod
from typing import Any

import numpy as np

from graphirl.bn._refine.cells import Cells, from_runs, no_finer_than, place, within
from graphirl.bn._refine.findings import ContinuousFinding, discrete_finding, judge_tails, smoothed
from graphirl.bn._refine.grid_pass import DENSE_ENOUGH, GridPass, Placer, plan
from graphirl.bn._refine.question import IMPOSSIBLE, Question, Solved
from graphirl.bn._specification.forward import alike
from graphirl.errors import LimitError
from graphirl.progress import count_step

# Work is counted in calls of a distribution's cdf at one point.
_FREE_WORK, _CHEAP_WORK, _MOST_WORK = 1e5, 3e6, 4e7
_PRODUCTS_PER_CALL = 150
_FEWEST_CELLS, _USUAL_CELLS, _MOST_CELLS = 16, 24, 6144
_MOST_REPEATS = 30
_STRETCHES = (1.0, 4.0)  # of the pilot runs: the second is for evidence that the first cannot reach
_SAFETY = 1.5
_ERROR_AT_A_POINT = 0.2
_PINNED_WIDTH = 1e-8  # of a prior's spread: a posterior this narrow stands for a single value


def solve_on_grids(
    question: Question, rtol: float, memory_limit: float, n_draws: int = 0
) -> Solved | None:
    """Return None if even coarse grids cost too much."""
    search = _Search(question, memory_limit)
    if not search.has_ranges:
        return search.exactly(n_draws) if search.work(1) <= _MOST_WORK else None
    if not (n := search.first_size()):
        return None
    for stretch in _STRETCHES:
        if (coarse := search.start(n, stretch)).masses:
            return search.converge(coarse, n, rtol, n_draws)
    return IMPOSSIBLE


def finer_passes(
    question: Question,
    memory_limit: float,
    make_pass: Callable[..., GridPass],
    contractions: int = 1,
) -> Iterator[tuple[Any, int, bool, bool]]:
    """Ever finer passes of a caller's own kind, each of which contracts so many times.

    With each comes its number of cells, which is zero if it is exact; whether it resolves its
    masses; and whether the next is cheap. Impossible evidence gives one pass with no masses.
    A pass is told the `memory_limit`, and one that would exceed it ends the series.
    """
    make_pass = partial(make_pass, memory_limit=memory_limit)
    with suppress(LimitError):
        yield from _passes(_Search(question, memory_limit, make_pass, contractions))


def _passes(search: "_Search") -> Iterator[tuple[Any, int, bool, bool]]:
    if not search.has_ranges:
        if search.work(1) <= _MOST_WORK:
            only = search._pass(1)
            yield only, 0, not only.is_tempered, False
        return
    if not (n := search.first_size()):
        return
    for stretch in _STRETCHES:
        if (found := search.start(n, stretch)).masses:
            break
    while True:
        finer = next((m for m in (2 * n, 3 * n // 2) if found.masses and search._affords(m)), 0)
        is_resolved = bool(found.masses) and not found.is_tempered and search._resolves(found, n)
        yield found, n, is_resolved, bool(finer) and search.work(finer) <= _CHEAP_WORK
        if not finer:
            return
        found, n = search._settled(finer), finer


class _Search:
    def __init__(
        self,
        question: Question,
        memory_limit: float,
        make_pass: Callable[[Question, Placer], GridPass] = GridPass,
        contractions: int = 1,
    ) -> None:
        self._make_pass, self._contractions = make_pass, contractions
        self._question, self._memory_limit = question, memory_limit
        self._pilot = question.pilot() if question.hidden else {}
        self._repeats, self._works = 0, dict[int, float]()
        continuous = [v for v in question.hidden if question.nodes[v].states is None]
        self._continuous = [variable for variable in continuous if variable not in question.ends]
        self._posteriors: dict[Hashable, tuple[Cells, np.ndarray]] = {}
        self._anchors = _anchors(question)
        self._narrowest = dict.fromkeys(self._continuous, 0.0)
        for variable in self._continuous if question.pinned else ():
            values = self._pilot[variable]
            if np.isfinite(values).any():
                low, high = np.quantile(values[np.isfinite(values)], [0.25, 0.75])
                self._narrowest[variable] = _PINNED_WIDTH * max(high - low, 1e-2 * abs(high))

    @property
    def has_ranges(self) -> bool:
        return bool(self._continuous)

    def first_size(self) -> int:
        """The number of cells to start with; zero if even the fewest cost too much."""
        n = _USUAL_CELLS if self.work(2 * _USUAL_CELLS) <= _MOST_WORK else _FEWEST_CELLS
        while n < 256 and self.work(2 * n) <= _FREE_WORK:
            n *= 2
        return n if self.work(2 * n) <= _MOST_WORK else 0

    def work(self, n: int) -> float:
        """What a pass with n cells costs; infinite if it would not fit in memory."""
        if n not in self._works:
            self._works[n] = self._estimate_work(n)
        return self._works[n]

    def _estimate_work(self, n: int) -> float:
        question, nodes = self._question, self._question.nodes
        variables = [v for v in question.hidden if v not in question.ends]
        numbers = {variable: number for number, variable in enumerate(variables)}
        sizes = [n if (states := nodes[v].states) is None else len(states) for v in variables]
        scopes: list[tuple[int, ...]] = [(), *[(number,) for number in numbers.values()] * 2]
        sparse, calls = {}, 0
        for group in alike(nodes, question.evidence.points):
            node, parents = nodes[group[0]], question.hidden_parents(group[0])
            scope = tuple(numbers[v] for v in (*parents, group[0]) if v in numbers)
            entries, rows = (prod(sizes[v] for v in s) for s in (scope, scope[: len(parents)]))
            if node.rule and entries > max(DENSE_ENOUGH, rows):
                entries = sparse[len(scopes)] = 4 * rows
            is_scattered = node.states is not None and not node.rule and len(scope) > 2
            calls += max(entries, (12 if is_scattered else 4 + len(group)) * rows)
            scopes.append(scope)
        if calls > _MOST_WORK:
            return np.inf
        tree = plan(scopes, sizes, sparse)
        fits = 8 * tree.entries(range(len(sizes))) + 40 * calls <= self._memory_limit
        return calls + self._contractions * tree.operations / _PRODUCTS_PER_CALL if fits else np.inf

    def exactly(self, n_draws: int) -> Solved:
        """With nothing continuous to integrate, one pass is exact."""
        only = self._pass(1)
        if only.log_evidence == -np.inf:
            return IMPOSSIBLE
        error = np.inf if only.is_tempered else 0.0
        findings = {
            v: discrete_finding(own := only.masses[v], own * 0)._replace(
                errors=np.full(len(own), error)
            )
            for v in self._question.wanted
        }
        return Solved(only.log_evidence, error, findings, "exact", self._draws(only, n_draws))

    def start(self, n: int, stretch: float) -> GridPass:
        if stretch > 1:
            self._pilot, self._posteriors = self._question.pilot(stretch), {}
        first = self._pass(n)
        return self._settled(n) if first.masses else first

    def converge(self, coarse: GridPass, n: int, rtol: float, n_draws: int) -> Solved:
        solved = IMPOSSIBLE
        while finer := next((m for m in (2 * n, 3 * n // 2) if self._affords(m)), 0):
            if solved is not IMPOSSIBLE and solved.error <= rtol and self.work(finer) > _CHEAP_WORK:
                break
            fine = self._settled(finer)
            if not fine.masses:
                return IMPOSSIBLE  # what coarser cells had seen was only their own blur
            before, solved = solved, self._compare(fine, coarse, finer / n, rtol)
            if fine.is_tempered or not self._resolves(fine, finer):
                solved = no_better_than(solved, 1.0)
            elif before is not IMPOSSIBLE:
                # Two sizes can agree by luck, so an error may not fall much faster than theory.
                solved = no_better_than(solved, min(before.error / 16, rtol / 2))
            coarse, n = fine, finer
            is_heavy = any(getattr(own, "is_heavy", False) for own in solved.findings.values())
            if solved.error <= rtol / 4 and not is_heavy and self.work(2 * n) > _FREE_WORK:
                break
        return solved._replace(draws=self._draws(coarse, n_draws))

    def _affords(self, n: int) -> bool:
        return n <= _MOST_CELLS and self.work(n) <= _MOST_WORK

    def _settled(self, n: int) -> GridPass:
        """Repeat at one size while that still moves the cells; the costlier, the less often."""
        while True:
            found = self._pass(n)
            if not found.masses or (not found.is_tempered and self._resolves(found, n)):
                return found
            self._repeats += 1 + int(self.work(n) / _CHEAP_WORK)
            if self._repeats > _MOST_REPEATS:
                return found

    def _resolves(self, found: GridPass, n: int) -> bool:
        return all(
            found.cells[v].resolves(found.masses[v], n, self._narrowest[v] / 4)
            for v in self._continuous
        )

    def _pass(self, n: int) -> GridPass:
        def placer(variable: Hashable, bounds: tuple[float, float], is_reach: bool) -> Cells:
            anchors = self._anchors.get(variable, np.zeros(1))
            if variable in self._posteriors:
                cells = place(*self._posteriors[variable], n, bounds, anchors)
                return no_finer_than(cells, self._narrowest[variable] / 16, bounds)
            cells = place(*from_runs(self._pilot[variable], *bounds), n, bounds, anchors)
            cells = no_finer_than(cells, self._narrowest[variable] / 16, bounds)
            return within(np.append(cells.edges, bounds), bounds) if is_reach else cells

        found = self._make_pass(self._question, placer)
        count_step()
        for variable in self._continuous if found.masses else ():
            cells, masses = found.cells[variable], found.masses[variable]
            if masses[: cells.n_ranges].any():
                self._posteriors[variable] = cells, masses
        return found

    def _compare(self, fine: GridPass, coarse: GridPass, ratio: float, rtol: float) -> Solved:
        factor, findings = _SAFETY / (ratio**2 - 1), dict[Hashable, Any]()
        for v in self._question.wanted:
            if v in self._continuous:
                new, old = (
                    smoothed(p.cells[v].edges, p.masses[v], p.cells[v].atoms)
                    for p in (fine, coarse)
                )
                findings[v] = judged(new, old, factor, rtol, self._narrowest[v])
            else:
                gaps = factor * np.abs(fine.masses[v] - coarse.masses[v])
                findings[v] = discrete_finding(fine.masses[v], gaps)
        change = fine.log_evidence - coarse.log_evidence
        extrapolated = fine.log_evidence + np.clip(change, -0.3, 0.3) / (ratio**2 - 1)
        solved = Solved(float(extrapolated), factor * abs(change), findings, "grid")
        if len(self._question.pinned) < 2 or not (fixed := self._single_values(fine)):
            return solved
        # Where several exact observations fix a point, cells of any size weigh it only roughly.
        rough = no_better_than(solved, _ERROR_AT_A_POINT)
        rough.findings.update({v: findings[v] for v in fixed if v in findings})
        return rough

    def _single_values(self, found: GridPass) -> list[Hashable]:
        def extent(variable: Hashable) -> float:
            masses = found.masses[variable]
            return float(np.ptp(found.cells[variable].lows[masses >= 1e-6 * masses.max()]))

        narrow = (v for v in self._continuous if found.cells[v].n_ranges)
        return [v for v in narrow if extent(v) < 1e3 * self._narrowest[v]]

    def _draws(self, found: GridPass, n: int) -> dict[Hashable, np.ndarray] | None:
        return found.draw(n, np.random.default_rng(self._question.seed)) if n else None


def no_better_than(solved: Solved, least: float) -> Solved:
    findings = {
        v: f._replace(error=max(f.error, least))
        if isinstance(f, ContinuousFinding)
        else f._replace(errors=np.maximum(f.errors, least))
        for v, f in solved.findings.items()
    }
    return solved._replace(log_error=max(solved.log_error, least), findings=findings)


def judged(
    fine: ContinuousFinding, coarse: ContinuousFinding, factor: float, rtol: float, slack: float
) -> ContinuousFinding:
    """`slack` is a distance too small to count."""
    new, old = fine.posterior(), coarse.posterior()
    breaks = fine.basis.breaks
    points = np.unique(
        [
            *breaks[:: len(breaks) // 400 + 1],
            breaks[-1],
            *fine.atoms,
            *np.nextafter(fine.atoms, -np.inf),
        ]
    )
    slack = max(slack, 1e-12 * abs(new.median()))
    tails = np.array([new.cdf(points), new.sf(points)])
    shifted = np.array([[old.cdf(x), old.sf(x)] for x in (points - slack, points + slack)])
    gaps = np.maximum(shifted.min(axis=0) - tails, tails - shifted.max(axis=0)).clip(0)
    error, resolved = judge_tails(points, tails, factor * gaps, rtol)
    mean, deviation = new.mean(), new.std()
    gap = max(abs(mean - old.mean()), abs(deviation - old.std())) - slack
    of_moments = factor * gap / (deviation + 1e-300)

    def variance_beyond(level: float) -> float:
        return (
            1 - new.expect(lambda x: (x - mean) ** 2, *new.ppf([level, 1 - level])) / deviation**2
        )

    # Moments that rest on the very last cells, or on unsettled tails, may not exist at all.
    is_heavy = deviation > slack and (
        variance_beyond(1e-8) > 0.02 or (of_moments > rtol and variance_beyond(0.01) > 0.8)
    )
    error = error if is_heavy else max(error, of_moments)
    return fine._replace(error=error, resolved=resolved, is_heavy=bool(is_heavy))


def _anchors(question: Question) -> dict[Hashable, np.ndarray]:
    """For each variable: zero, and the thresholds that straight-line conditions put on it alone."""
    anchors: dict[Hashable, np.ndarray] = {}
    for node in question.nodes.values():
        if node.rule and node.rule.kind == "compare" and len(node.rule.inputs) == 1:
            (variable,), (margin,) = node.rule.inputs, node.rule.parts
            with np.errstate(all="ignore"):
                start, end = margin({variable: np.array([0.0, 1.0])}, 2)
                anchors[variable] = np.append(anchors.get(variable, 0.0), start / (start - end))
    return anchors
