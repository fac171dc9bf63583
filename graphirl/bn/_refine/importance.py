"""Importance sampling on the user's own functions, for questions too wide for a grid.

A draw u from a proposal q has the weight N(u; 0, I) · likelihood(u) / q(u), whose mean is the
probability of the evidence whatever q is. Errors are two standard errors.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri, softmax

from graphirl.bn._refine.findings import ContinuousFinding, discrete_finding, judge_tails, smoothed
from graphirl.bn._refine.proposal import (
    anneal,
    effective_size,
    fit_mixture,
    log_prior,
    propose,
    resampled,
)
from graphirl.bn._refine.question import IMPOSSIBLE, Question, Solved
from graphirl.bn._specification.forward import Runs, Values

_BATCH, _ADAPTING_BATCH = 50_000, 20_000
_MOST_VALUES = 3e7  # draws times variables
_MOST_DRAWS = 2_000_000
_TRUSTED_SIZE = 300  # effective draws, below which a standard error means little
_ANNEALING_SLACK = 1.0  # nats by which annealing's own estimate of the evidence may be off
_CELLS = 48


def log_weights(scores: np.ndarray, log_proposal: np.ndarray, log_likelihood: np.ndarray) -> Any:
    return log_prior(scores) + log_likelihood - log_proposal


def solve_by_sampling(question: Question, rtol: float, n_draws: int = 0) -> Solved:
    random = [variable for variable in question.hidden if not question.nodes[variable].rule]
    moving = [variable for variable in random if variable not in question.ends]
    if not moving:
        return IMPOSSIBLE

    def run(scores: np.ndarray) -> Runs:
        columns = dict.fromkeys(random, np.zeros(len(scores)))
        columns.update(zip(moving, scores.T.clip(-37, 37), strict=True))
        return question.run(columns, len(scores))

    rng = np.random.default_rng(question.seed)
    annealed = anneal(lambda scores: run(scores).log_weights, len(moving), rng)
    if annealed is None:
        return IMPOSSIBLE
    proposal = fit_mixture(annealed.particles, rng)
    for _ in range(2):
        scores, logs = propose(proposal, _ADAPTING_BATCH, rng)
        logs = log_weights(scores, logs, run(scores).log_weights)
        if (is_hit := logs > -np.inf).any() and effective_size(logs) > 20 * len(moving):
            proposal = proposal.refitted(scores[is_hit], logs[is_hit], steps=2)

    kept = [v for v in question.hidden if v not in question.ends] if n_draws else question.wanted
    most = max(min(_MOST_DRAWS, _MOST_VALUES / len(question.nodes)), _BATCH, 4 * n_draws)
    batches: list[tuple[np.ndarray, Values]] = []
    goal = 1
    while True:
        while len(batches) < goal:
            scores, logs = propose(proposal, _BATCH, rng)
            runs = run(scores)
            logs = log_weights(scores, logs, runs.log_weights)
            batches.append((logs, {variable: runs.values[variable] for variable in kept}))
        logs = np.concatenate([logs for logs, _ in batches])
        values = {v: np.concatenate([own[v] for _, own in batches]) for v in kept}
        if logs.max() == -np.inf:
            return Solved(annealed.log_evidence, np.inf, {}, "sampling")
        solved = _summarise(question, logs, values, rtol, annealed.log_evidence)
        shortfall = max((solved.error / (rtol / 2)) ** 2, 2 * n_draws / effective_size(logs))
        is_near_miss = rtol < solved.error < 1.3 * rtol
        allowed = 2 * most if is_near_miss else most
        if shortfall <= 1 or len(logs) >= allowed:
            break
        goal = int(np.ceil(min(1.2 * shortfall * goal, allowed / _BATCH)))
    if not n_draws:
        return solved
    chosen = rng.permutation(resampled(logs, n_draws, rng))
    return solved._replace(draws={variable: own[chosen] for variable, own in values.items()})


def _summarise(
    question: Question, logs: np.ndarray, values: Values, rtol: float, annealed: float
) -> Solved:
    log_evidence, is_hit = float(logsumexp(logs) - np.log(len(logs))), logs > logs.max() - 700
    weights = softmax(logs[is_hit])
    squares = (weights**2).sum()
    # Few effective draws, or far less evidence than annealing found, point to a missed region.
    is_suspect = 1 / squares < _TRUSTED_SIZE or annealed - log_evidence > _ANNEALING_SLACK
    least = min(max(5 * squares**0.5, annealed - log_evidence), 10.0) if is_suspect else 0.0
    findings: dict[Hashable, Any] = {}
    for variable in question.wanted:
        own, states = values[variable][is_hit], question.nodes[variable].states
        if states is None:
            finding = _continuous(own, weights, rtol, bool(question.nodes[variable].rule))
            findings[variable] = finding._replace(error=max(finding.error, least))
        else:
            chances, own_squares = (np.bincount(own, w, len(states)) for w in (weights, weights**2))
            gaps = _error_of_share(chances, own_squares, squares)
            findings[variable] = discrete_finding(chances, np.maximum(gaps, least * chances))
    log_error = 2 * max(squares - 1 / len(logs), 0.0) ** 0.5
    return Solved(log_evidence, max(float(log_error), least), findings, "sampling")


def _error_of_share(shares: np.ndarray, own_squares: np.ndarray, all_squares: float) -> np.ndarray:
    others = (all_squares - own_squares).clip(0)
    return 2 * np.sqrt(own_squares * (1 - shares) ** 2 + others * shares**2)


def _continuous(
    values: np.ndarray, weights: np.ndarray, rtol: float, may_have_atoms: bool
) -> ContinuousFinding:
    points, places, repeats = np.unique(values, return_inverse=True, return_counts=True)
    masses, squares = (np.bincount(places, w) for w in (weights, weights**2))
    is_atom = (repeats > 2) & (may_have_atoms or len(points) < 3)
    smooth, edges, by_cell = points[~is_atom], np.empty(0), np.empty(0)
    if len(smooth) > 1:
        running = np.cumsum(masses[~is_atom])
        levels = ndtr(2 * ndtri(np.linspace(0, 1, _CELLS + 1))) * running[-1]
        outer = np.geomspace(1, len(smooth) / 1000 + 1, 8).astype(int)
        chosen = np.r_[np.searchsorted(running, levels[1:-1]), outer - 1, len(smooth) - outer]
        edges = smooth[np.unique(chosen)]
        by_cell = np.histogram(smooth, edges, weights=masses[~is_atom])[0].clip(0)
    finding = smoothed(edges, np.append(by_cell, masses[is_atom]), points[is_atom])

    checked = np.unique([*edges, *points[is_atom], *np.nextafter(points[is_atom], -np.inf)])
    passed = np.searchsorted(points, checked, side="right")
    tails, tail_squares = (
        np.array([np.append(0, np.cumsum(w)), np.append(np.cumsum(w[::-1])[::-1], 0)])[:, passed]
        for w in (masses, squares)
    )
    gaps = _error_of_share(tails, tail_squares, squares.sum())
    error, resolved = judge_tails(checked, tails, gaps, rtol)
    mean = masses @ points
    distances = (points - mean) ** 2
    variance, density = masses @ distances, finding.posterior()
    if variance > 0:
        of_mean = 2 * np.sqrt(squares @ distances / variance)
        of_deviation = np.sqrt(squares @ (distances / variance - 1) ** 2)
        bias = max(abs(density.mean() - mean), abs(density.std() - variance**0.5)) / variance**0.5
        # Where a few far draws hold the variance, more draws would hardly settle it.
        if max(of_deviation, bias) > 10 * of_mean:
            return finding._replace(error=error, resolved=resolved, is_heavy=True)
        error = max(error, of_mean, of_deviation, bias)
    return finding._replace(error=float(error), resolved=resolved)
