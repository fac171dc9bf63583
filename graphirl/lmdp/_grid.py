"""The grid world of the paper's first experiment."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

import networkx as nx
import numpy as np

from graphirl.errors import ModelError, check_whole, offenders
from graphirl.progress import working

Square = tuple[int, int]


@working("building the grid")
def grid_world(
    rows: int = 10,
    columns: int | None = None,
    *,
    goals: Mapping[Hashable, Square] | None = None,
    obstacles: Iterable[Square] = (),
    walls: Iterable[tuple[Square, Square]] = (),
    unevenness: float = 0.0,
    seed: int = 0,
) -> nx.DiGraph:
    """Build a grid on which each group pays 1 for every step that it spends away from its goal.

    States are (row, column), with row 0 at the top. The four directions are equally easy, and a
    move into the border, a wall or an obstacle stays where it is.

    Parameters
    ----------
    rows, columns
        The size. By default the grid is square.
    goals
        The goal of each group. By default four groups have a corner each.
    obstacles
        Squares that are not states.
    walls
        Pairs of neighbouring squares with no way between them.
    unevenness
        The standard deviation of random noise on the log of each passive weight.
    seed
        Seeds that noise.

    Examples
    --------
    >>> world = grid_world(3, goals={"shoppers": (0, 2)}, obstacles=[(1, 1)])
    >>> dict(world[0, 0])
    {(0, 0): {'passive': 2.0}, (1, 0): {'passive': 1.0}, (0, 1): {'passive': 1.0}}
    """
    rows = check_whole("rows", rows)
    columns = rows if columns is None else check_whole("columns", columns)
    if not 0 <= unevenness < np.inf:
        raise ModelError(f"unevenness must be finite and not negative, not {unevenness!r}")
    if goals is None:
        goals = {
            "north-west": (0, 0),
            "north-east": (0, columns - 1),
            "south-west": (rows - 1, 0),
            "south-east": (rows - 1, columns - 1),
        }
    if not hasattr(goals, "items"):
        raise ModelError(
            f"goals must map each group to its square, as in {{'walkers': (0, 0)}}, not {goals!r}"
        )
    squares = dict.fromkeys((row, column) for row in range(rows) for column in range(columns))
    goals = {group: _square(goal, "a goal") for group, goal in goals.items()}
    blocked = {_square(obstacle, "an obstacle") for obstacle in obstacles}
    barred = {frozenset(_square(side, "each side of a wall") for side in wall) for wall in walls}
    _refuse([square for square in blocked if square not in squares], "obstacles are off the grid")
    _refuse(
        [tuple(wall) for wall in barred if not _are_neighbours(wall, squares)],
        "walls do not lie between two neighbouring squares",
    )
    _refuse(
        [goal for goal in goals.values() if goal not in squares or goal in blocked],
        "goals are off the grid or on an obstacle",
    )

    world = nx.DiGraph()
    for square in (square for square in squares if square not in blocked):
        costs = {group: float(square != goal) for group, goal in goals.items()}
        world.add_node(square, x=square[1], y=rows - 1 - square[0], cost=costs or 1.0)
    rng = np.random.default_rng(seed)
    for square in list(world):
        landings = Counter(
            aim if aim in world and frozenset((square, aim)) not in barred else square
            for aim in _around(square)
        )
        noise = np.exp(rng.normal(0.0, unevenness, len(landings))).tolist()
        for (landing, ways), factor in zip(landings.items(), noise, strict=True):
            world.add_edge(square, landing, passive=ways * factor)
    return world


def _square(square: Square, what: str) -> Square:
    try:
        row, column = square
    except (TypeError, ValueError):
        raise ModelError(f"{what} must be a pair (row, column), not {square!r}") from None
    return row, column


def _around(square: Square) -> list[Square]:
    row, column = square
    return [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]


def _are_neighbours(pair: frozenset[Square], squares: Mapping[Square, None]) -> bool:
    return len(pair) == 2 and pair <= squares.keys() and min(pair) in _around(max(pair))


def _refuse(wrong: list[Square] | list[tuple[Square, ...]], complaint: str) -> None:
    if wrong:
        raise ModelError(f"these {complaint}: {offenders(wrong)}")
