"""Choose an elimination order: by name from pgmpy, as the user lists it, or the cheapest found."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from graphirl.contraction import min_fill_order, order_cost
from graphirl.errors import ModelError, offenders
from graphirl.motbf.internal import Layout

Order = str | Sequence[Hashable] | None

HEURISTICS = ("MinFill", "MinNeighbors", "MinWeight", "WeightedMinFill")
_WORTH_A_SECOND_TRY = 1e5  # entries
# Importing pgmpy and running its quadratic search cost about as much as this many entries.
_PGMPY_IMPORT, _PGMPY_PER_PAIR = 1e9, 2e3


def check_order(order: Order, variables: Sequence[Hashable]) -> None:
    if isinstance(order, str):
        if order not in HEURISTICS:
            raise ModelError(f"order must be a list of variables or one of {HEURISTICS}: {order!r}")
    elif order is not None and (len(order) != len(variables) or set(order) != set(variables)):
        known, listed = set(variables), set(order)
        wrong = [v for v in (*variables, *order) if v not in known or v not in listed]
        detail = f"; check {offenders(wrong)}" if wrong else ""
        raise ModelError(f"order must list every variable once{detail}")


def choose_order(layout: Layout, order: Order) -> list[int]:
    """Order the variables of a whole network, whose factors each end with their own variable."""
    if isinstance(order, str):
        return _pgmpy_order(layout, order)
    if order is not None:
        return [layout.numbers[variable] for variable in order]

    def cost(candidate: list[int]) -> int:
        return order_cost(layout.scopes, layout.sizes, candidate)

    best = min_fill_order(layout.scopes, layout.sizes)
    if cost(best) > _WORTH_A_SECOND_TRY:
        best = min(best, min_fill_order(layout.scopes, layout.sizes, weighted=True), key=cost)
    if cost(best) > _PGMPY_IMPORT + _PGMPY_PER_PAIR * len(best) ** 2:
        best = min(best, _pgmpy_order(layout, "WeightedMinFill"), key=cost)
    return best


def _pgmpy_order(layout: Layout, heuristic: str) -> list[int]:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about its own parts
        from pgmpy.inference import EliminationOrder
        from pgmpy.models import DiscreteBayesianNetwork

    # Numbers as labels, because pgmpy breaks ties in hash order.
    skeleton = DiscreteBayesianNetwork()
    skeleton.add_nodes_from(range(len(layout.sizes)))
    skeleton.add_edges_from((parent, scope[-1]) for scope in layout.scopes for parent in scope[:-1])
    search: Any = getattr(EliminationOrder, heuristic)(skeleton)
    # It asks its own copy for sizes, which would otherwise need a table for every variable.
    search.bayesian_model.get_cardinality = lambda number: float(layout.sizes[number])
    return search.get_elimination_order(show_progress=False)
