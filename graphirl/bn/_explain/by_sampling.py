"""Every variable's effect on a target from posterior draws, where a grid would be too wide.

Each case of the target is drawn apart and weighted by its checked probability, so a rare one is
seen as often as a common one. Independent batches show the noise.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from graphirl.bn._explain.effects import Effect, Effects, effect_of, of_amount, of_cases
from graphirl.bn._explain.target import Event, Target, within
from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._refine.answers import Answers
from graphirl.bn._refine.joint import draw
from graphirl.bn._refine.weighted import of_draws
from graphirl.bn._specification.rules import is_within
from graphirl.motbf.internal import Window
from graphirl.progress import count_step

_BATCHES = (5, 15)
_BATCH, _VALUES_IN_A_BATCH = 100_000, 2_000_000
_CELLS = 64
_RAREST = 2e-3  # a state that is drawn less often does not count for a bar


class _Draws(NamedTuple):
    """`outcomes` are the target's values, or the numbers of its cases."""

    values: dict[Hashable, np.ndarray]
    outcomes: np.ndarray
    weights: np.ndarray


def effects_by_sampling(
    answers: Answers, evidence: Evidence, target: Target, variables: Sequence[Hashable], rtol: float
) -> Effects:
    chances = [answers.probability(within(evidence, c), evidence, rtol) for c in target.cases]
    n, batches = min(_BATCH, _VALUES_IN_A_BATCH // len(answers.nodes)), list[_Draws]()
    for goal in _BATCHES:
        for seed in range(len(batches), goal):
            batches.append(_batch(answers, evidence, target, chances, variables, n, seed, rtol))
            count_step()
        if (found := _judged(answers, target, batches)).error <= rtol:
            break
    return found


def _batch(
    answers: Answers,
    evidence: Evidence,
    target: Target,
    chances: Sequence[float],
    variables: Sequence[Hashable],
    n: int,
    seed: int,
    rtol: float,
) -> _Draws:
    if not target.cases:
        values = draw(answers, evidence, n, seed, rtol)
        outcomes, states = values[target.variables[0]], answers.nodes[target.variables[0]].states
        outcomes = outcomes if states is None else states.to_numpy(float)[outcomes]
        return _Draws({v: values[v] for v in variables}, outcomes, np.full(n, 1 / n))
    cases = list(target.cases)
    if len(cases) == 1:
        cases, chances = [cases[0], _opposite(cases[0])], [chances[0], 1 - chances[0]]
    parts = []
    for number in np.flatnonzero(chances).tolist():
        given, own_seed = within(evidence, cases[number]), seed * len(cases) + number
        values = draw(answers, given, n // len(cases) + 1, own_seed, rtol)
        is_kept = _holds(target.cases[0], values) == (number == 0)
        kept = {variable: values[variable][is_kept] for variable in variables}
        ones = np.ones(is_kept.sum())
        parts.append(_Draws(kept, number * ones, chances[number] * ones / max(len(ones), 1)))
    return _joined(parts)


def _opposite(event: Event) -> Event:
    """An event that holds wherever this one fails, and as seldom as may be where it holds."""
    (variable, soft), *others = event.items()
    if others or (isinstance(soft, Window) and np.isfinite(soft[:2]).all()):
        return {}
    if not isinstance(soft, Window):
        return {variable: 1 - soft}
    return {variable: Window(high=soft.low) if soft.high == np.inf else Window(low=soft.high)}


def _holds(event: Event, values: dict[Hashable, np.ndarray]) -> np.ndarray:
    tests = [
        is_within(values[v], soft) if isinstance(soft, Window) else soft[values[v]] > 0
        for v, soft in event.items()
    ]
    return np.logical_and.reduce(tests)


def _joined(parts: Sequence[_Draws]) -> _Draws:
    values, outcomes, weights = zip(*parts, strict=True)
    columns = {v: np.concatenate([own[v] for own in values]) for v in values[0]}
    return _Draws(columns, np.concatenate(outcomes), np.concatenate(weights))


@np.errstate(all="ignore")
def _judged(answers: Answers, target: Target, batches: Sequence[_Draws]) -> Effects:
    """The error adds the noise, the bias of a small sample, and that of wide cells."""
    draws, ends = _joined(batches), np.cumsum([0, *(len(batch.weights) for batch in batches)])
    rows = [slice(None), *map(slice, ends, ends[1:])]
    effects, errors = {}, {}
    for variable, values in draws.values.items():
        states = answers.nodes[variable].states
        (effect, *apart), (coarse,) = (
            _effects(target, draws, values, states, n_cells, own)
            for n_cells, own in ((_CELLS, rows), (_CELLS // 2, rows[:1]))
        )
        figures = np.array([own.figures for own in apart])
        noise = 3 * figures.std(axis=0, ddof=1) / len(apart) ** 0.5
        bias = abs(figures.mean(axis=0) - effect.figures) + abs(coarse.figures - effect.figures) / 2
        effects[variable], errors[variable] = effect, noise + bias
        count_step()
    weights = draws.weights / draws.weights.sum()
    if target.cases:
        scale = min(weights @ (draws.outcomes == 0), weights @ (draws.outcomes > 0))
    else:
        scale = draws.outcomes.std()
    return Effects(effects, errors, scale, "sampling")


def _effects(
    target: Target,
    draws: _Draws,
    values: np.ndarray,
    states: pd.Index | None,
    n: int,
    rows: Sequence[slice],
) -> list[Effect]:
    """On the same n cells, the effect that each run of rows shows."""
    cells, places = of_draws(values, states, n)
    found = []
    for own in rows:
        outcomes, weights = draws.outcomes[own], draws.weights[own] / draws.weights[own].sum()
        masses = np.bincount(places[own], weights, cells.size)
        if target.cases:
            shape = max(len(target.cases), 2), cells.size
            flat = np.ravel_multi_index((outcomes.astype(int), places[own]), shape)
            curve = of_cases(np.bincount(flat, weights, np.prod(shape)).reshape(shape))
        else:
            distances = outcomes - (mean := weights @ outcomes)
            excess = np.bincount(places[own], weights * distances, cells.size)
            curve = of_amount(masses, excess, mean, weights @ distances**2)
        found.append(effect_of(*curve, masses, _RAREST, cells, states))
    return found
