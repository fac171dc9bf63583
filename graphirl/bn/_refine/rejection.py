"""Exact posterior draws: run the network forward, and keep each run with its evidence's chance."""

import numpy as np

from graphirl.bn._refine.question import Question
from graphirl.bn._specification.forward import Values

_FIRST_RUNS, _MOST_RUNS_AT_ONCE = 5000, 200_000
_MOST_RUNS_PER_DRAW, _FREE_RUNS = 100, 200_000


def draw_by_rejection(question: Question, n: int, rng: np.random.Generator) -> Values | None:
    """Return None if the evidence is too rare, or is a density, whose height has no known bound."""
    nodes, evidence = question.nodes, question.evidence
    if any(nodes[v].states is None for v in evidence.points if v in nodes):
        return None
    if any(map(callable, evidence.weights.values())):
        return None
    bound = sum(np.log(w.max()) for w in evidence.weights.values() if isinstance(w, np.ndarray))
    kept: list[Values] = []
    size, tried, found = _FIRST_RUNS, 0, 0
    while found < n:
        runs = question.run({v: rng.standard_normal(size) for v in question.hidden}, size)
        if any(is_undefined.any() for is_undefined in runs.undefined.values()):
            return None  # the other methods say where
        is_kept = np.log(rng.random(size)) + bound < runs.log_weights
        kept.append({v: runs.values[v][is_kept] for v in question.hidden})
        tried, found = tried + size, found + int(is_kept.sum())
        needed = 1.1 * (n - found) * tried / max(found, 0.01)
        if needed > max(_MOST_RUNS_PER_DRAW * n, _FREE_RUNS):
            return None
        size = int(np.clip(needed, _FIRST_RUNS, _MOST_RUNS_AT_ONCE))
    return {v: np.concatenate([own[v] for own in kept])[:n] for v in question.hidden}
