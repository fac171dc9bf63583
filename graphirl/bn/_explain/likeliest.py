"""The likeliest joint states of some discrete variables, with the others integrated out.

An error here is the log of the most by which other states could be likelier than those found.
"""

import warnings
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._refine.answers import Answers
from graphirl.bn._refine.grid import finer_passes
from graphirl.bn._refine.joint import draw
from graphirl.bn._refine.question import Question, independent_parts
from graphirl.bn._refine.weighted import WeightedPass
from graphirl.contraction import Maximiser, Maximum
from graphirl.errors import GraphIRLWarning, check_memory

_DRAWS, _MOST_RIVALS = 50_000, 6


class _Found(NamedTuple):
    states: dict[Hashable, int]
    error: float


def likeliest(
    answers: Answers, evidence: Evidence, wanted: Sequence[Hashable], rtol: float, limit: float
) -> dict[Hashable, int]:
    """Each wanted variable's state, by number. `limit` is in bytes."""
    if answers.solver.log_ratio(evidence, None, 1.0).log_evidence == -np.inf:
        raise evidence.impossible()
    states, error = dict[Hashable, int](), 0.0
    for part in independent_parts(answers.nodes, evidence, wanted):
        if not part.wanted:
            continue
        answers.solver.check_functions(part.owners)
        found = _on_grids(part, rtol, limit)
        if not found or found.error > rtol:
            sampled = _by_sampling(answers, evidence, part.wanted, rtol)
            found = found if found and found.error <= sampled.error else sampled
        states |= found.states
        error += found.error
    if error > rtol:
        warnings.warn(
            "these are the likeliest states that were found, but others may be up to "
            f"{np.exp(min(error, 700)):.3g} times as likely. Ask about fewer variables",
            GraphIRLWarning,
            stacklevel=4,
        )
    return states


def _on_grids(question: Question, rtol: float, limit: float) -> _Found | None:
    found, before, size = None, None, 0
    for fine, n, is_resolved, is_next_cheap in finer_passes(question, limit, _Pass):
        if not fine.masses or fine.is_tempered:
            continue
        best = fine.maximum()
        states = dict(zip(question.wanted, best.positions.values(), strict=True))
        gap = best.log_bound - best.log_value
        if not n:
            return _Found(states, gap)
        if before:
            blur = abs(best.log_value - before.log_value) / (n / size - 1) + (not is_resolved)
            if best.log_value - blur > np.log(0.5):  # so there is no room for a rival
                return _Found(states, 0.0)
            found = _Found(states, gap + blur)
            if gap > max(rtol, blur) or blur <= rtol / (50 if is_next_cheap else 2):
                break
        before, size = best, n
    return found


class _Pass(WeightedPass):
    @np.errstate(all="ignore")
    def maximum(self) -> Maximum:
        """Its values are posterior probabilities."""
        scopes, sizes, sparse = self._layout()
        chosen = [self._numbers[variable] for variable in self._question.wanted]
        maximiser = Maximiser(scopes, sizes, chosen, sparse)
        advice = "Ask about fewer variables, or raise memory_limit"
        check_memory(
            "finding the likeliest states", 8 * maximiser.entries, self._memory_limit, advice
        )
        positions, value, bound = maximiser.run(self._leaves)
        return Maximum(positions, value - self._log_unit, bound - self._log_unit)


def _by_sampling(
    answers: Answers, evidence: Evidence, wanted: Sequence[Hashable], rtol: float
) -> _Found:
    """Draws name the rivals, and where their counts are close, checked queries settle it."""
    values = draw(answers, evidence, _DRAWS, 0, rtol)
    rows, counts = np.unique([values[v] for v in wanted], axis=1, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    rivals = [dict(zip(wanted, row, strict=True)) for row in rows.T[order].astype(int).tolist()]
    chances = np.append(counts[order], 0) / _DRAWS  # the last is for all that were never drawn
    noise = 3 * np.sqrt((chances + 3 / _DRAWS) / _DRAWS) + rtol * chances
    highs = chances + noise
    close = np.flatnonzero(highs[:-1] >= chances[0] - noise[0])[:_MOST_RIVALS]
    for place in close if len(close) > 1 else ():
        both, log_weight = evidence, 0.0
        for variable, state in rivals[place].items():
            both, own = both.at(variable, state)
            log_weight += own
        solved = answers.solver.log_ratio(both, evidence, rtol / 2)
        chances[place] = np.exp(solved.log_evidence + log_weight)
        highs[place] = chances[place] * np.exp(min(solved.log_error, 50))
    best = close[chances[close].argmax()]
    return _Found(rivals[best], max(np.log(np.delete(highs, best).max() / chances[best]), 0.0))
