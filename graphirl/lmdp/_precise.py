"""Values and policies where a huge cost cannot be avoided.

Behind a toll of 1e15 every value is about 1e15, and a float has no digits left for the differences
that decide a choice. For any potential φ by state, the LMDP with no state costs and the biases

    log p̄_jk − u_jk − r_j + φ_j − γ φ_k

has the same policy, and the values v − φ. So take the rounded values as φ, form those biases in
exact fractions, and solve again. Each round gains about ten digits.
"""

from fractions import Fraction

import numpy as np

from graphirl.lmdp._bellman import HUGE, Bellman

_ROUNDS = 40  # enough for the largest float
_NO_CHANCE = 40.0  # an option whose logit is this far below the best has no weight


def is_blurred(bellman: Bellman, bias: np.ndarray, values: np.ndarray) -> bool:
    """Whether rounding in huge terms shows in a choice, or in a value that is not itself huge."""
    space, rows = bellman.space, bellman.rows
    if max(np.abs(values).max(), _largest(bias)) < HUGE or not space.n_edges:
        return False
    logits = bellman.logits(bias, values)
    sizes = np.where(bias > -np.inf, np.abs(bias), 0.0) + np.abs(values[space.targets])
    best = rows.spread(np.maximum.reduceat(logits + sizes / HUGE, rows.starts))
    has_chance = logits + 3 * sizes / HUGE >= best - _NO_CHANCE
    has_rival = rows.spread(rows.sum(has_chance.astype(float))) > 1
    cancels = sizes > 1e3 * np.abs(values[space.sources])
    return bool((has_chance & (sizes >= HUGE) & (has_rival | cancels)).any())


def sharpened(
    bellman: Bellman,
    log_passive: np.ndarray,
    edge_costs: np.ndarray,
    costs: np.ndarray,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray] | None:
    """From rough finite values, the true ones and the log-policy; None if they do not settle."""
    space, gamma = bellman.space, Fraction(bellman.gamma)
    paid = _exact(edge_costs) + _exact(costs)[space.sources]
    potential = _exact(np.where(space.degrees > 0, values, costs))
    for _ in range(_ROUNDS):
        gains = potential[space.sources] - (gamma * potential)[space.targets] - paid
        bias = log_passive + gains.astype(float)
        rest, is_solved = bellman.solve(bias, np.zeros(space.n_states))
        if not is_solved:
            break
        potential += _exact(rest)
        if np.abs(rest).max() < np.sqrt(HUGE):
            return potential.astype(float), bellman.log_policy(bias, rest)
    return None


def _largest(bias: np.ndarray) -> float:
    return np.abs(bias).max(initial=0, where=bias > -np.inf)


def _exact(numbers: np.ndarray) -> np.ndarray:
    return np.array([Fraction(number) for number in numbers.tolist()], dtype=object)
