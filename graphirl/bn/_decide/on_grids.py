"""Backward induction on grids that are refined until the expected utility settles.

From the last decision to the first, each option's worth is the expectation of the terms that the
decision affects, given what it observes and the later policies. A discrete diagram needs one pass,
which is exact.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from graphirl.bn._decide.diagram import Problem, check_finite
from graphirl.bn._decide.policy import Policy, Solution, best_options
from graphirl.bn._refine.cells import Cells
from graphirl.bn._refine.factors import Rows
from graphirl.bn._refine.grid import finer_passes
from graphirl.bn._refine.grid_pass import Placer
from graphirl.bn._refine.question import Question
from graphirl.bn._refine.weighted import Masses, Weight, WeightedPass, blend
from graphirl.bn._specification.nodes import Node
from graphirl.motbf.internal import n_rows

_UNDEFINED_CHANCE = 1e-9  # up to which a term may have no value, in the far tails of its inputs
_KNOWN_SHARE = 1e-8  # of the probability or the stakes, from which a cell's choice is trusted


def solve_on_grids(
    problem: Problem, tolerance: Callable[[Solution], float], memory_limit: float
) -> Solution | None:
    """Return None if grids cost too much, or find the evidence impossible."""
    contractions = 3 * sum(map(len, problem.affects.values())) + 4 * len(problem.terms)
    passes = finer_passes(problem.question, memory_limit, partial(_Pass, problem), contractions)
    solved, coarse, size, least = None, None, 0, 0.0
    for count, (fine, n, is_resolved, is_next_cheap) in enumerate(passes):
        if fine.log_evidence == -np.inf or fine.is_tempered:
            coarse = None
            continue
        if not n or not fine.masses:  # no masses: the evidence leaves nothing uncertain
            return Solution(fine.value, 0.0, fine.stake, "exact", fine.policies)
        if coarse:
            # Errors fall with the square of a cell's width, or at a jump only with the width.
            # The value is corrected for the first rate, and the error allows for the second.
            change, ratio = fine.value - coarse.value, n / size
            error = max(abs(change) / (ratio - 1), least, fine.regret(coarse))
            error = error if is_resolved else max(error, fine.stake)
            value = fine.value + change / (ratio**2 - 1)
            solved = Solution(value, error, fine.stake, "grid", fine.policies)
            goal = tolerance(solved) / (200 if is_next_cheap else 2)
            if error <= goal and count > 1:
                break
            # Several sizes can agree by luck, as when a policy switches at an edge that they share.
            least = max(abs(change) / 4, least / 8)
        coarse, size = fine, n
    return solved


class _Pass(WeightedPass):
    """`shortfalls` say, by decision, what it would lose to take each option whatever is seen."""

    def __init__(
        self, problem: Problem, question: Question, placer: Placer, memory_limit: float
    ) -> None:
        self._problem = problem
        self._terms: dict[Hashable, Weight] = {}
        self._undefined: list[tuple[Node, Rows, np.ndarray]] = []
        self.policies: dict[Hashable, Policy] = {}
        self.shortfalls: dict[Hashable, np.ndarray] = {}
        super().__init__(question, placer, memory_limit)

    def regret(self, coarse: "_Pass") -> float:
        """The most by which an option that was passed over could yet prove better."""
        pairs = ((own, coarse.shortfalls[d]) for d, own in self.shortfalls.items())
        return max((np.nanmax(abs(new - old) - new) for new, old in pairs), default=0.0)

    def _add_node(self, node: Node, group: Sequence[Hashable]) -> None:
        variable = node.variable
        if variable in self._problem.observes:
            self.cells[variable] = Cells(atoms=np.arange(self._problem.n_options(variable)))
            self._add_logs((self._numbers[variable],), np.zeros(self.cells[variable].size))
        elif variable in self._problem.terms:
            rows = Rows(node, self.cells, self._question.evidence.points)
            values = _averaged(node, rows).reshape(rows.shape)
            if not (is_finite := np.isfinite(values)).all():
                self._undefined.append((node, rows, ~is_finite))
            self._terms[variable] = Weight(tuple(rows.cells), np.where(is_finite, values, 0.0))
        else:
            super()._add_node(node, group)

    def weigh(self) -> None:
        is_exact = not any(own.n_ranges for own in self.cells.values())
        for node, rows, is_undefined in self._undefined:
            chances = (self.sums([], tuple(rows.cells)) * is_undefined).ravel()
            if chances.sum() > (0.0 if is_exact else _UNDEFINED_CHANCE):
                check_finite(node, rows.centres, chances == chances.max())

        rules: dict[Hashable, Weight] = {}
        tables = {}
        for decision, seen in reversed(self._problem.observes.items()):
            keep, later = (*seen, decision), list(rules.values())
            reach = self.sums(later, keep)
            worth = self._total(self._problem.affects[decision], later, keep) / reach
            is_chosen = best_options(worth)[..., None] == np.arange(worth.shape[-1])
            rules[decision], tables[decision] = Weight(keep, 1.0 * is_chosen), (worth, reach)

        best = list(rules.values())
        total = self.sums(best)
        means = {t: float(self.sums([own, *best]) / total) for t, own in self._terms.items()}
        stakes = {
            t: own._replace(array=np.abs(own.array - means[t])) for t, own in self._terms.items()
        }
        tilts = [self.tilted([own, *best]) for own in stakes.values()]
        self.value, self.stake = sum(means.values()), sum(size for size, _ in tilts) / float(total)
        for decision, seen in self._problem.observes.items():
            cells, (worth, reach) = {v: self.cells[v] for v in seen}, tables[decision]
            is_known = _is_known(list(cells.values()), worth, reach.sum(axis=-1))
            self.policies[decision] = Policy(cells, worth, self.sums(best, seen) / total, is_known)
        if is_exact:
            return

        passed_over, rare_cases = [], []
        for decision, terms in self._problem.affects.items():
            others = [rule for other, rule in rules.items() if other != decision]
            forced = self._total(terms, others, [decision]) / self.sums(others, [decision])
            self.shortfalls[decision] = sum(means[term] for term in terms) - forced
            passed_over.append((1.0, self._by_option(decision, [stakes[t] for t in terms], others)))
            rare_cases.append((1.0, self._by_case(decision)))
        plain = blend([(1.0, self.masses), (1.0, self.tilted(best)[1])])
        parts = [plain, blend(tilts), blend(passed_over), blend(rare_cases)]
        self.masses = blend(list(zip((0.35, 0.35, 0.2, 0.1), parts, strict=True)))

    def _total(
        self, terms: Sequence[Hashable], rules: Sequence[Weight], keep: Sequence[Hashable]
    ) -> np.ndarray:
        nothing = np.zeros([self.cells[variable].size for variable in keep])
        return sum(self.sums_of_each([self._terms[term] for term in terms], rules, keep), nothing)

    def _by_option(
        self, decision: Hashable, stakes: Sequence[Weight], others: Sequence[Weight]
    ) -> Masses:
        """Where the stakes lie, with every option counting alike, however small its own are."""
        if not stakes:
            return {}
        sizes = sum(self.sums_of_each(stakes, others, [decision]))
        alike = Weight((decision,), _inverse(np.asarray(sizes)))
        return blend([self.tilted([own, alike, *others]) for own in stakes])

    def _by_case(self, decision: Hashable) -> Masses:
        """The posterior with every discrete observation counting alike, however rare."""
        seen = tuple(v for v in self._problem.observes[decision] if not self.cells[v].n_ranges)
        return blend([self.tilted([Weight(seen, _inverse(self.sums([], seen)))])]) if seen else {}


def _averaged(term: Node, rows: Rows) -> np.ndarray:
    assert term.rule
    blocks = (
        term.rule(cases, n_rows(cases)).reshape(-1, each) for each, cases in rows.scattered(1)
    )
    return np.concatenate([block.mean(axis=1) for block in blocks])


def _inverse(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 1e-150 * sizes.max(), sizes.max() / sizes, 0.0)


def _is_known(cells: Sequence[Cells], worth: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Leave out the far tails, where the grids of the hidden variables may have been cut off."""
    axes = tuple(axis for axis, own in enumerate(cells) if own.n_ranges)
    stakes = reach * np.nan_to_num(np.ptp(worth, axis=-1))
    return np.logical_or(
        *(own > _KNOWN_SHARE * np.sum(own, axis=axes, keepdims=True) for own in (reach, stakes))
    )
