"""Run the user's own functions from parents to children, driven by standard normal scores."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from graphirl.bn._specification.laws import Law, chances_of, log_chance_of, parents_of
from graphirl.bn._specification.nodes import Node, naming
from graphirl.bn._specification.rules import Step, is_same, is_within
from graphirl.motbf.internal import Window, take

Values = dict[Hashable, np.ndarray]

_BLOCK = 2_000_000  # probabilities


class Runs(NamedTuple):
    """Encoded values by run, and the log-likelihood of the evidence in each.

    A run in which some variable is undefined has likelihood zero; `undefined` marks those runs.
    """

    values: Values
    log_weights: np.ndarray
    undefined: Values


@np.errstate(all="ignore")
def run_forward(
    nodes: Mapping[Hashable, Node],
    n: int,
    scores: Callable[[Hashable], np.ndarray],
    points: Mapping[Hashable, Any],
    weights: Mapping[Hashable, Any],
) -> Runs:
    """Draw what is not fixed, within any range or set of states that `weights` give for it.

    `points` may also fix variables that are not among the nodes, as an intervention does.
    """
    runs = Runs({v: np.broadcast_to(x, n) for v, x in points.items()}, np.zeros(n), {})
    for group in alike(nodes, points):
        node, variable = nodes[group[0]], group[0]
        cases = parents_of(node, runs.values, n)
        with naming(variable):
            if node.rule:
                values, logs = _compute(node, cases, n, points.get(variable), weights.get(variable))
            elif variable not in points:
                values, logs = _draw(node, cases, scores(variable), weights.get(variable))
            elif node.states is None:
                values = runs.values[variable]
                logs = Law(node, cases).logpdf(np.array([points[v] for v in group])).sum(axis=1)
            else:
                values, logs = runs.values[variable], log_chance_of(node, cases, points[variable])
        if callable(weights.get(variable)):
            logs = logs + weights[variable](values)
        # A step may be undefined, in a branch that its formula does not take.
        is_undefined = np.isnan(logs) | (np.isnan(values) & (not isinstance(variable, Step)))
        if is_undefined.any():
            runs.undefined[variable] = is_undefined & (runs.log_weights > -np.inf)
        if node.states is not None:
            spare = len(node.states) - 1  # where a step keeps its NaN
            values = np.where(values <= spare, values, spare).astype(np.intp)
        runs.values.setdefault(variable, values)
        runs.log_weights[:] += np.where(is_undefined, -np.inf, np.minimum(logs, 1e100))
    return runs


def alike(nodes: Mapping[Hashable, Node], points: Mapping[Hashable, Any]) -> list[list[Hashable]]:
    """The variables in order, with readings of one distribution together, to share a call."""
    groups: dict[Hashable, list[Hashable]] = {}
    for variable, node in nodes.items():
        is_reading = variable in points and node.states is None and not node.rule
        groups.setdefault(node.recipe if is_reading else node, []).append(variable)
    return list(groups.values())


def _compute(node: Node, cases: Any, n: int, point: Any, soft: Any) -> tuple[np.ndarray, Any]:
    assert node.rule
    values = node.rule(cases, n)
    values = np.where(np.isfinite(values), values, np.nan)
    if point is not None:
        return values, np.log(is_same(values, point))
    if isinstance(soft, Window):
        return values, np.log(is_within(values, soft))
    if isinstance(soft, np.ndarray):
        return values, np.log(soft[np.nan_to_num(values).astype(np.intp).clip(0, len(soft) - 1)])
    return values, 0.0


def _draw(node: Node, cases: Any, scores: np.ndarray, soft: Any) -> tuple[np.ndarray, Any]:
    if node.states is None:
        window = soft if isinstance(soft, Window) else getattr(soft, "window", Window())
        values, chances = Law(node, cases).draw(scores, window.low, window.high)
        return np.where(np.isfinite(values) | (chances == 0), values, np.nan), np.log(chances)
    step = max(_BLOCK // len(node.states), 1)
    blocks = [slice(start, start + step) for start in range(0, len(scores), step)] if cases else []
    if len(blocks) > 1:
        parts = [_draw(node, take(cases, block), scores[block], soft) for block in blocks]
        return np.concatenate([own for own, _ in parts]), np.concatenate([own for _, own in parts])
    table = chances_of(node, cases) * (1.0 if soft is None else soft)
    # With the rarest states in the upper tail of the score, wider scores find them.
    order = np.argsort(table, axis=1, kind="stable")
    running = np.cumsum(np.take_along_axis(table, order, axis=1), axis=1)
    places = (running <= ndtr(-scores).clip(0, 1 - 1e-15)[:, None] * running[:, -1:]).sum(axis=1)
    order = np.broadcast_to(order, (len(scores), order.shape[1]))
    values = order[np.arange(len(scores)), places.clip(0, order.shape[1] - 1)]
    return values, np.log(running[:, -1]) * (soft is not None)
