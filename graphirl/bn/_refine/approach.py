"""Find runs that meet evidence which grids and draws may have missed, wholly or in part.

Wider draws reach far tails, but not a sliver in the middle of the prior, such as the denominators
that make a ratio huge. Subset simulation (Au and Beck 2001) closes in on one: it keeps the tenth of
the runs that miss the evidence by least, spreads them by Markov moves, and repeats.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._refine.proposal import log_prior
from graphirl.bn._refine.question import Question
from graphirl.bn._specification.forward import Values
from graphirl.bn._specification.laws import parents_of
from graphirl.motbf.internal import Window

_RUNS, _KEPT_SHARE = 2000, 0.1
_MOVES, _MOST_LEVELS = 6, 14
_MOST_CONDITIONS = 6


def is_all_ranges(question: Question) -> bool:
    """Whether `approach` weighs all the evidence, some of which is on a formula or function."""
    evidence = question.evidence
    seen = [v for v in question.nodes if v in evidence.points or v in evidence.weights]
    has_rule = any(question.nodes[variable].rule for variable in seen)
    return has_rule and all(_has_a_distance(question, variable) for variable in seen)


def turning_runs(question: Question) -> Iterator[Values]:
    """For each hidden condition that the pilot never turns, as within an `and`, runs that do."""
    nodes, evidence, pilot = question.nodes, question.evidence, question.pilot()
    conditions = [v for v in question.hidden if (rule := nodes[v].rule) and rule.kind == "compare"]
    points = {v: x for v, x in evidence.points.items() if v not in nodes or not nodes[v].rule}
    for variable in [v for v in conditions if np.ptp(pilot[v]) == 0][:_MOST_CONDITIONS]:
        turned = Evidence({**points, variable: 1 - pilot[variable][0]}, {}, evidence.forced)
        if near := approach(replace(question, evidence=turned)):
            yield near[0]


def approach(question: Question) -> tuple[Values, float] | None:
    """Runs that meet the ranges and conditions, and a rough log-probability of doing so."""
    evidence = question.evidence
    goals = [v for v in question.nodes if _has_a_distance(question, v)]
    points, weights = (
        {v: x for v, x in own.items() if v not in goals}
        for own in (evidence.points, evidence.weights)
    )
    free = replace(question, evidence=Evidence(points, weights, evidence.forced))
    random = [variable for variable in free.hidden if not free.nodes[variable].rule]
    if not goals or not random:
        return None

    def run(scores: np.ndarray) -> tuple[np.ndarray, Values]:
        runs = free.run(dict(zip(random, scores.T, strict=True)), _RUNS)
        misses = np.array([_miss(question, goal, runs.values) for goal in goals])
        return np.where((runs.log_weights > -np.inf) & (misses >= 0), misses, np.inf), runs.values

    rng = np.random.default_rng(question.seed)
    scores = rng.standard_normal((_RUNS, len(random)))
    first = run(scores)[0]
    scales = 1 / first.max(axis=1, where=first < np.inf, initial=1e-300)
    misses, limit, log_chance = scales @ first, np.inf, 0.0
    for _ in range(_MOST_LEVELS):
        before, limit = limit, np.sort(misses)[int(_KEPT_SHARE * _RUNS)]
        if not limit < before:
            return None
        kept = np.flatnonzero(misses <= limit)
        log_chance, chosen = log_chance + np.log(len(kept) / _RUNS), np.resize(kept, _RUNS)
        scores, misses = scores[chosen], misses[chosen]
        for _ in range(_MOVES):
            # Differences between runs have the shape of the region, however thin it is.
            steps = scores[rng.permutation(_RUNS)] - scores[rng.permutation(_RUNS)]
            moved = (scores + steps * 10 ** rng.uniform(-1.5, 0, (_RUNS, 1))).clip(-37, 37)
            moved_misses = scales @ run(moved)[0]
            is_taken = np.log(rng.random(_RUNS)) < log_prior(moved) - log_prior(scores)
            is_taken &= moved_misses <= limit
            scores[is_taken], misses[is_taken] = moved[is_taken], moved_misses[is_taken]
        if limit == 0:
            return run(scores)[1], float(log_chance)
    return None


def _has_a_distance(question: Question, variable: Hashable) -> bool:
    rule, soft = question.nodes[variable].rule, question.evidence.weights.get(variable)
    if rule and rule.kind == "compare":
        return variable in question.evidence.points or soft is not None
    return isinstance(soft, Window) and soft.low < soft.high


@np.errstate(invalid="ignore")
def _miss(question: Question, variable: Hashable, values: Values) -> np.ndarray:
    """By run, how far a variable is from its range, or a condition from turning."""
    node, own = question.nodes[variable], values[variable]
    soft = question.evidence.weights.get(variable)
    if isinstance(soft, Window):
        return np.maximum(soft.low - own, own - soft.high).clip(0)
    assert node.rule
    is_met = own == question.evidence.points[variable] if soft is None else soft[own] > 0
    margin = node.rule.parts[0](parents_of(node, values, len(own)), len(own))
    return np.where(is_met, 0.0, np.maximum(np.abs(margin), 1e-300))
