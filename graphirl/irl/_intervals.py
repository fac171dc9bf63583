"""Credible intervals: the estimate, give or take a multiple of its draws' deviation."""

from collections.abc import Callable, Hashable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from graphirl.errors import ModelError, check_whole
from graphirl.labels import locate
from graphirl.lmdp import Solution
from graphirl.lmdp.internal import problem_of, values_of


def _log_policy(model: Solution) -> np.ndarray:
    problem, values = problem_of(model), values_of(model)
    return np.array([problem.log_policy(group, values) for group in range(len(values))])


_LOG_CHANCES = {"policy": _log_policy, "passive": lambda model: problem_of(model).log_passive}
_BY_STATE = {"costs": lambda model: problem_of(model).costs, "values": values_of}


def interval(
    fit: Solution,
    draws: Callable[[int, int], Iterable[Solution]],
    log_policies: Callable[[int, int], Iterable[np.ndarray]] | None,
    quantity: str,
    level: float,
    between: tuple[Hashable, Hashable] | None,
    n: int,
    seed: int,
) -> tuple[Any, Any]:
    if quantity not in (known := (*_LOG_CHANCES, *_BY_STATE)):
        raise ModelError(f"quantity must be one of {known}, not {quantity!r}")
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ModelError(f"level must lie between 0 and 1, not {level!r}")
    if between is not None and (
        quantity == "passive" or not isinstance(between, tuple | list) or len(between) != 2
    ):
        raise ModelError("between takes two groups, for their policy, costs or values")
    pair = None if between is None else locate(fit.groups, between, "group")
    is_chance = quantity in _LOG_CHANCES

    extract = (_LOG_CHANCES | _BY_STATE)[quantity]

    def read(found: np.ndarray) -> np.ndarray:
        if pair is not None:
            first, second = np.exp(found[pair]) if is_chance else found[pair]
            return first - second
        # A probability's posterior is nearest to Gaussian in its log-odds.
        return found - np.log(np.maximum(-np.expm1(found), 1e-300)) if is_chance else found

    def read_centred(found: np.ndarray) -> np.ndarray:
        found = read(found)
        return found if is_chance else found - found.mean(axis=-1, keepdims=True)

    n, seed = check_whole("n", n, least=2), check_whole("seed", seed, least=0)
    centre, problem = read_centred(estimate := extract(fit)), problem_of(fit)
    short_cut = log_policies if quantity == "policy" else None
    drawn = short_cut(n, seed) if short_cut else map(extract, draws(n, seed))
    deviations = np.sqrt(sum((read_centred(draw) - centre) ** 2 for draw in drawn) / n)
    ends = read(estimate) + np.multiply.outer([-1, 1], ndtri((1 + level) / 2) * deviations)
    if is_chance:
        ends = expit(ends) if pair is None else ends.clip(-1, 1)
    if ends.ndim == 3:
        low, high = map(problem.edge_table if is_chance else problem.state_table, ends)
    else:
        index = problem.space.edge_index if is_chance else fit.states
        low, high = (pd.Series(end, index.view(), name=quantity) for end in ends)
    return low, high
