"""Backward induction on weighted draws, for diagrams that are too wide for a grid.

Every sequence of options is played on the same draws of chance. The proposal has components of its
own for outcomes far beyond the usual ones, so that a rare, costly event is drawn often.
"""

from collections.abc import Callable, Hashable
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from graphirl.bn._decide.diagram import Problem, check_finite
from graphirl.bn._decide.policy import Policy, Solution, best_options
from graphirl.bn._refine.cells import Cells
from graphirl.bn._refine.importance import log_weights
from graphirl.bn._refine.proposal import Mixture, anneal, fit_mixture, propose, resampled
from graphirl.bn._refine.weighted import of_draws
from graphirl.bn._specification.forward import Values, run_forward
from graphirl.progress import count_step

_MOST_SEQUENCES, _MOST_CASES = 100, 20_000  # a case is one row of a policy
_BATCH, _MOST_PLAYS = 20_000, 3_000_000  # a play is one sequence on one draw
_FEWEST_CELLS, _MOST_CELLS = 4, 64
_DRAWS_PER_CELL, _FEWEST_DRAWS = 300, 30
_USUAL = 0.995  # the share of outcomes that need no help to be drawn
_NEGLIGIBLE = 1e-4  # of the usual stakes
_LAST_SCORE = 30  # stakes that lie this far out belong to a tail with no mean


class _Plays(NamedTuple):
    """`utilities` and the `observed` values are (sequence, draw)."""

    log_weights: np.ndarray
    utilities: np.ndarray
    observed: Values


def solve_by_sampling(problem: Problem, tolerance: Callable[[Solution], float]) -> Solution | None:
    """Return None if there are too many sequences or cases, or no draw meets the evidence."""
    if prod(map(problem.n_options, problem.observes)) > _MOST_SEQUENCES:
        return None
    for seen in problem.observes.values():
        states = (problem.question.nodes[variable].states for variable in seen)
        if prod(_FEWEST_CELLS if own is None else len(own) for own in states) > _MOST_CASES:
            return None
    game, rng = _Game(problem), np.random.default_rng(0)
    if not game.random or (found := game.proposal(rng)) is None:
        return None
    (proposal, has_mean), batches, goal = found, list[_Plays](), 2
    most = max(_MOST_PLAYS // (_BATCH * len(game.sequences)), 2)
    while True:
        while len(batches) < goal:
            batches.append(game.draw(proposal, rng))
            count_step()
        solved = game.solve(batches)
        shortfall = (solved.error / (tolerance(solved) / 4 + 1e-300)) ** 2
        if shortfall <= 1 or goal >= most or not has_mean:
            return solved if has_mean else solved._replace(error=np.inf)
        goal = int(np.ceil(min(max(1.2 * shortfall, 2) * goal, most)))


class _Game:
    def __init__(self, problem: Problem) -> None:
        self._problem, question = problem, problem.question
        self._nodes = {v: node for v, node in question.nodes.items() if v not in problem.observes}
        self.random = [v for v in question.hidden if v in self._nodes and not self._nodes[v].rule]
        options = [range(problem.n_options(decision)) for decision in problem.observes]
        self.sequences = [dict(zip(problem.observes, s, strict=True)) for s in product(*options)]
        self._observed = {v for d, seen in problem.observes.items() for v in (*seen, d)}
        self._below = set(problem.observes)
        for variable, node in self._nodes.items():
            if variable in problem.terms or not self._below.isdisjoint(node.source.parents):
                self._below.add(variable)

    def play(self, scores: np.ndarray, is_checked: bool = False) -> _Plays:
        """The evidence lies above every decision, so it weighs all sequences alike."""
        evidence, n = self._problem.question.evidence, len(scores)
        columns = dict(zip(self.random, scores.T.clip(-37, 37), strict=True)).__getitem__
        above = {v: node for v, node in self._nodes.items() if v not in self._below}
        below = {v: node for v, node in self._nodes.items() if v in self._below}
        shared = run_forward(above, n, columns, evidence.points, evidence.weights)
        is_usual = (np.abs(scores).max(axis=1) < 5) & (shared.log_weights > -np.inf)
        utilities, observed = [], []
        for sequence in self.sequences:
            values = run_forward(below, n, columns, shared.values | sequence, {}).values
            for term in self._problem.terms if is_checked else ():
                check_finite(below[term], values, np.isnan(values[term]) & is_usual)
            utilities.append(np.sum([values[term] for term in self._problem.terms], axis=0))
            observed.append({variable: values[variable] for variable in self._observed})
        is_defined = np.isfinite(utilities).all(axis=0)
        return _Plays(
            np.where(is_defined, shared.log_weights, -np.inf),
            np.where(is_defined, utilities, 0.0),
            {v: np.array([own[v] for own in observed]) for v in self._observed},
        )

    def draw(self, proposal: Mixture, rng: np.random.Generator) -> _Plays:
        scores, logs = propose(proposal, _BATCH, rng)
        plays = self.play(scores, is_checked=True)
        return plays._replace(log_weights=log_weights(scores, logs, plays.log_weights))

    @np.errstate(all="ignore")
    def proposal(self, rng: np.random.Generator) -> tuple[Mixture, bool] | None:
        """Also say whether the utility seems to have a mean."""
        size, log_evidence = len(self.random), 0.0
        usual = Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
        if self.play(rng.standard_normal((1000, size))).log_weights.any():
            if not (found := anneal(lambda scores: self.play(scores).log_weights, size, rng)):
                return None
            usual, log_evidence = fit_mixture(found.particles, rng), found.log_evidence
        plays = self.draw(usual, rng)
        outcomes = plays.utilities[:, resampled(plays.log_weights, _BATCH, rng)]
        centres = np.median(outcomes, axis=1, keepdims=True)
        distances = np.abs(outcomes - centres)
        limits = np.quantile(distances, _USUAL, axis=1, keepdims=True)
        # A sequence that is far worse than the best needs its tails less precisely.
        scales = distances.mean(axis=1, keepdims=True) + np.abs(centres - centres.max())
        scales = np.maximum(scales, 1e-6 * scales.max() or 1e-30)

        def log_stakes(scores: np.ndarray) -> np.ndarray:
            plays = self.play(scores)
            distances = np.abs(plays.utilities - centres)
            stakes = np.where(distances > 1.001 * limits, distances / scales, 0.0).sum(axis=0)
            return plays.log_weights + np.log(stakes.clip(max=1e300))

        far = anneal(log_stakes, size, rng)
        if far is None or far.log_evidence - log_evidence < np.log(_NEGLIGIBLE):
            return usual, True
        if np.abs(far.particles).max() > _LAST_SCORE:
            return usual, False
        rare = fit_mixture(far.particles, rng)
        shares, means, roots = map(np.concatenate, zip(usual, rare, strict=True))
        shares *= np.repeat([0.7, 0.3], [len(usual.shares), len(rare.shares)])
        return Mixture(shares, means, roots), True

    def solve(self, batches: list[_Plays]) -> Solution:
        """A policy flatters the draws that chose it and falls short on others; so take both."""
        weights = softmax(np.concatenate([batch.log_weights for batch in batches]))
        utilities = np.hstack([batch.utilities for batch in batches])
        observed = {v: np.hstack([batch.observed[v] for batch in batches]) for v in self._observed}
        nodes, n = self._problem.question.nodes, len(weights)
        counts = [sum(nodes[v].states is None for v in s) for s in self._problem.observes.values()]
        widest = max(counts, default=0)
        size = int((n / _DRAWS_PER_CELL) ** (1 / max(widest, 1)))
        size = min(max(size, _FEWEST_CELLS), _MOST_CELLS)

        def binned(size: int) -> dict[Hashable, tuple[Cells, np.ndarray]]:
            return {v: of_draws(own, nodes[v].states, size) for v, own in observed.items()}

        fine, is_odd = binned(size), np.arange(n) % 2 == 1
        policies, outcomes = self._induce(fine, utilities, weights)
        _, by_odd = self._induce(fine, utilities, weights * is_odd)
        _, by_even = self._induce(fine, utilities, weights * ~is_odd)
        inside, outside = weights @ outcomes, weights @ np.where(is_odd, by_even, by_odd)
        error = 3 * np.linalg.norm(weights * (outcomes - inside)) + abs(inside - outside)
        if widest:
            error += abs(inside - weights @ self._induce(binned(size // 2), utilities, weights)[1])
        stake = float(weights @ np.abs(outcomes - inside))
        return Solution(float(inside + outside) / 2, float(error), stake, "sampling", policies)

    @np.errstate(all="ignore")
    def _induce(
        self,
        binned: dict[Hashable, tuple[Cells, np.ndarray]],
        utilities: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[dict[Hashable, Policy], np.ndarray]:
        """The best policies for these weights, and each draw's utility under them."""
        is_followed, tables = np.ones(utilities.shape, dtype=bool), {}
        for decision, seen in reversed(self._problem.observes.items()):
            cells, places = zip(*(binned[v] for v in (*seen, decision)), strict=True)
            shape = [own.size for own in cells]
            cases, own = np.ravel_multi_index(places, shape), weights * is_followed
            reach, gains, squares = (
                np.bincount(cases.ravel(), by.ravel(), prod(shape)).reshape(shape)
                for by in (own, own * utilities, own**2)
            )
            is_known = np.asarray((reach**2 > _FEWEST_DRAWS * squares).all(axis=-1))
            cases //= shape[-1]
            tables[decision] = cases, gains / reach, is_known
            is_followed &= np.ravel(best_options(gains / reach))[cases] == places[-1]
        policies = {}
        for decision, seen in self._problem.observes.items():
            cases, worth, is_known = tables[decision]
            chances = np.bincount(cases.ravel(), (weights * is_followed).ravel(), is_known.size)
            observed = {variable: binned[variable][0] for variable in seen}
            policies[decision] = Policy(observed, worth, chances.reshape(is_known.shape), is_known)
        return policies, (utilities * is_followed).sum(axis=0)
