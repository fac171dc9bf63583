"""Elimination orders and what they cost. Variables are numbers, so no result depends on hashing."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from math import inf, prod

Scopes = Iterable[Sequence[int]]

_CROWDED = 64  # neighbours past which counting fill-in is slow, and the answer is "a lot"


def min_fill_order(
    scopes: Scopes,
    sizes: Sequence[int],
    *,
    weighted: bool = False,
    last: Collection[int] = (),
    room: float = inf,
) -> list[int]:
    """Eliminate next the variable that joins the fewest new pairs, then the smallest table.

    With `weighted`, a pair counts as the product of its sizes. Those in `last` wait for as
    long as another can go with a table of at most `room` entries.
    """
    neighbours = _neighbours(scopes, len(sizes))

    def score(variable: int) -> tuple[bool, float, float, int]:
        around = neighbours[variable]
        if len(around) > _CROWDED:
            return not last or variable in last or room < inf, inf, len(around), variable
        if weighted:
            fill = sum(sizes[a] * sizes[b] for a in around for b in around - neighbours[a] - {a})
        else:
            fill = sum(len(around - neighbours[a]) - 1 for a in around)
        entries = prod(sizes[a] for a in around) * sizes[variable]
        return not last or variable in last or entries > room, fill, entries, variable

    scores = {variable: score(variable) for variable in range(len(sizes))}
    queue, order = sorted(scores.values()), []
    while queue:
        entry = heapq.heappop(queue)
        if scores.get(variable := entry[-1]) != entry:
            continue
        del scores[variable]
        order.append(variable)
        around = neighbours[variable]
        changed = set(around)
        for a in around:
            for b in around - neighbours[a] - {a}:
                changed |= neighbours[a] & neighbours[b]
        _eliminate(neighbours, variable)
        for other in changed - {variable}:
            scores[other] = score(other)
            heapq.heappush(queue, scores[other])
    return order


def cliques(scopes: Scopes, order: Sequence[int]) -> list[list[int]]:
    """For each variable in the order, itself and its neighbours when its turn comes."""
    neighbours, found = _neighbours(scopes, len(order)), []
    for variable in order:
        found.append([variable, *sorted(neighbours[variable])])
        _eliminate(neighbours, variable)
    return found


def order_cost(scopes: Scopes, sizes: Sequence[int], order: Sequence[int]) -> int:
    """The number of entries in all the cliques' tables."""
    return sum(prod(sizes[member] for member in clique) for clique in cliques(scopes, order))


def _neighbours(scopes: Scopes, n_variables: int) -> list[set[int]]:
    neighbours: list[set[int]] = [set() for _ in range(n_variables)]
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(scope)
    return [around - {variable} for variable, around in enumerate(neighbours)]


def _eliminate(neighbours: list[set[int]], variable: int) -> None:
    for other in neighbours[variable]:
        neighbours[other] |= neighbours[variable]
        neighbours[other] -= {other, variable}
