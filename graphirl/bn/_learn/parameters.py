"""Choose each table's shape and shrinkage on the training rows, then fit it to all of them."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphirl.bn._learn.family import Family, Shape
from graphirl.bn._learn.variables import HEAD_CELLS, Real, Variable
from graphirl.errors import LimitError, offenders
from graphirl.motbf import MOP, MTE, Conditional
from graphirl.motbf.internal import Table, restated

TABLE_BUDGET = 60_000  # coefficients
LARGEST_TABLE = 2_000_000  # where discrete parents alone pass the budget
_STRENGTHS = (2.0, 10.0, 50.0, 500.0)
_CHOOSING_ROWS = 6000
_WORTHWHILE = 0.5  # nats, over all held-out rows
_GLOBAL_SIZES = (5, 9, 13, 17, 25, 33)


class Learned(NamedTuple):
    table: Conditional
    n_rows: int


def learn_table(
    child: Variable, parents: Sequence[Variable], rows: np.ndarray, basis: str
) -> Learned:
    """`rows` lists every row, shuffled."""
    whole = Family(child, parents, rows, 1)
    sample = Family(child, parents, whole.rows[:_CHOOSING_ROWS], 5 if len(whole.rows) < 1500 else 3)
    shape = first_shape(sample, TABLE_BUDGET)
    if (size := sample.size(shape)) > LARGEST_TABLE:
        raise LimitError(
            f"the table of {child.name!r} given {offenders([p.name for p in parents])} needs "
            f"{size:,} coefficients or more, and the limit is {LARGEST_TABLE:,}. "
            "Give it fewer parents"
        )
    if not len(whole.rows):  # no row has them all, so nothing is known of the parents' effect
        pooled = learn_table(child, [], rows, basis).table
        given, _ = _public_axes(sample, shape)
        sizes = [axis.size for axis in given.values()]
        return Learned(
            Conditional(pooled.head, np.tile(pooled.coefficients, (*sizes, 1)), given), 0
        )
    shape, strength = _search(sample, shape)
    given, head = _public_axes(whole, shape)
    table = Conditional(head, whole.table(shape, strength), given)
    if basis != "spline" and isinstance(child, Real):
        table = _in_global_basis(table, sample, MOP if basis == "mop" else MTE)
    return Learned(table, len(whole.rows))


def _public_axes(family: Family, shape: Shape) -> tuple[dict[Hashable, Any], Any]:
    *given, head = (axis.public for axis in family.axes(shape))
    return dict(zip((parent.name for parent in family.parents), given, strict=True)), head


def first_shape(family: Family, budget: int) -> Shape:
    """A shape that suits the number of rows, made coarser until it is within the budget."""
    head = int(np.clip(np.log2(len(family.rows) + 1) / 2 + 1.5, 1, 7))
    level = 3 if len(family.rows) < 1500 else 4
    shape = Shape(head, tuple(min(level, parent.finest) for parent in family.parents))
    while family.size(shape) > budget:
        levels = [
            n if isinstance(p, Real) else 0
            for p, n in zip(family.parents, shape.parents, strict=True)
        ]
        if any(levels) and (
            2 * max(levels) >= shape.head - 2 or not isinstance(family.child, Real)
        ):
            levels[int(np.argmax(levels))] -= 1
            shape = shape._replace(parents=tuple(levels))
        elif shape.head > 0:
            shape = shape._replace(head=shape.head - 1)
        else:
            break
    return shape


def _search(family: Family, shape: Shape) -> tuple[Shape, float]:
    """Climb through neighbouring shapes by held-out likelihood."""
    scores: dict[Shape, np.ndarray] = {}

    def score(candidate: Shape) -> float:
        if candidate not in scores:
            scores[candidate] = family.held_out(candidate, _STRENGTHS).sum(axis=0)
        return scores[candidate].max()

    best = score(shape)
    for _ in range(len(HEAD_CELLS)):
        before = shape
        for axis, change in _moves(family):
            while (moved := _moved(shape, axis, change)) and _is_allowed(family, moved):
                if score(moved) < best + _WORTHWHILE:
                    break
                shape, best = moved, score(moved)
        if shape == before:
            break
    return shape, _STRENGTHS[int(scores[shape].argmax())]


def _is_allowed(family: Family, shape: Shape) -> bool:
    levels = zip(family.parents, shape.parents, strict=True)
    return (
        all(0 <= n <= parent.finest for parent, n in levels) and family.size(shape) <= TABLE_BUDGET
    )


def _moves(family: Family) -> Iterator[tuple[int | str, int]]:
    axes: list[int | str] = [
        n for n, parent in enumerate(family.parents) if isinstance(parent, Real)
    ]
    if axes:
        yield "through", 0
    for axis in [*["head"] * isinstance(family.child, Real), *axes]:
        yield from ((axis, 1), (axis, -1))


def _moved(shape: Shape, axis: int | str, change: int) -> Shape | None:
    if axis == "through":
        return shape._replace(through="cells" if shape.through == "hats" else "hats")
    if isinstance(axis, str):
        return (
            shape._replace(head=shape.head + change)
            if 0 <= shape.head + change < len(HEAD_CELLS)
            else None
        )
    levels = [level + change * (n == axis) for n, level in enumerate(shape.parents)]
    return shape._replace(parents=tuple(levels))


def _in_global_basis(
    table: Conditional, family: Family, kind: type[MOP] | type[MTE]
) -> Conditional:
    """Restate a spline table in the smallest basis that loses little of its likelihood."""
    cells = {v.name: v.cells[family.rows] for v in (*family.parents, family.child)}
    points = {
        v.name: cells[v.name] if isinstance(v, Real) else cells[v.name].astype(np.intp)
        for v in (*family.parents, family.child)
    }
    candidates = []
    for size in _GLOBAL_SIZES:
        # A little of the uniform density, because a non-negative fit may touch zero.
        candidate = restated(table, kind(table.head.domain, size), even_share=1e-3)
        heights = Table(candidate).factor(family.child.name).restrict(points).array
        candidates.append((np.log(heights).mean(), candidate))
    best = max(score for score, _ in candidates)
    return next(candidate for score, candidate in candidates if score > best - 0.01)
