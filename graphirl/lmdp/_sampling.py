"""Draw moves and paths from a policy."""

from collections.abc import Callable, Hashable

import numpy as np

from graphirl.errors import ModelError, check_whole
from graphirl.lmdp._behaviour import Start, trips_by_state
from graphirl.lmdp._solution import Solution, problem_of
from graphirl.progress import progress_bar, working
from graphirl.states import StateSpace
from graphirl.transitions import Transitions
from graphirl.transitions.internal import log_from_numbers, without_passive


@working("drawing moves")
def sample_moves(model: Solution, per_state: int, *, seed: int = 0) -> Transitions:
    """Draw a log with the same number of independent moves from every state, for every group.

    A group makes no moves from a state where it is stranded.
    """
    space = problem_of(model).space
    check_whole("per_state", per_state)
    rng = np.random.default_rng(seed)
    if not space.n_edges:
        raise ModelError("the graph has no edges to move along")
    counts = np.zeros(model._policy.shape)
    for degree in np.unique(space.degrees[space.degrees > 0]):
        edges = space.offsets[:-1][space.degrees == degree, None] + np.arange(degree)
        counts[:, edges] = rng.multinomial(per_state, model._policy[:, edges])
    counts[np.isinf(model._values)[:, space.sources]] = 0
    if not counts.any():
        raise ModelError("every state is stranded by infinite costs, so there are no moves")
    groups, edges = np.nonzero(counts)
    return log_from_numbers(
        without_passive(space), model.groups, groups, edges, counts[groups, edges]
    )


def sample_paths(
    model: Solution, n: int, *, steps: int, start: Start = None, seed: int = 0
) -> dict[Hashable, list[list[Hashable]]]:
    """Draw paths for each group, in the form that `Transitions.from_paths` reads.

    Parameters
    ----------
    model
        A solution or a fit.
    n
        The number of paths of each group.
    steps
        The number of moves in a path. It ends earlier at a terminal state or a dead end, and at
        once if it starts at a stranded state.
    start
        One state, or weights by state. By default all that are not stranded are equally likely.
    seed
        Seeds the draws.
    """
    space = problem_of(model).space
    check_whole("n", n)
    check_whole("steps", steps, least=0)
    rng = np.random.default_rng(seed)
    weights, labels = trips_by_state(model, start), space.states.tolist()
    paths = {}
    with progress_bar("drawing paths", True, steps * len(model.groups)) as bar:
        for group, policy in zip(model.groups, model._policy, strict=True):
            first = rng.choice(space.n_states, n, p=weights / weights.sum())
            paths[group] = [
                [labels[state] for state in walk]
                for walk in _walk(space, policy, first, steps, rng, bar.update)
            ]
    return paths


def _walk(
    space: StateSpace,
    policy: np.ndarray,
    first: np.ndarray,
    steps: int,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> list[list[int]]:
    # One running total over all edges lets a single search move every walker.
    running = np.concatenate([[0.0], np.cumsum(policy)])
    walks = [[state] for state in first.tolist()]
    walkers, here = np.arange(len(first)), first
    for _ in range(steps):
        can_move = running[space.offsets[here + 1]] > running[space.offsets[here]]
        walkers, here = walkers[can_move], here[can_move]
        if not len(walkers):
            break
        low, high = running[space.offsets[here]], running[space.offsets[here + 1]]
        draws = np.minimum(rng.uniform(low, high), np.nextafter(high, 0))
        here = space.targets[np.searchsorted(running, draws, side="right") - 1]
        for walker, state in zip(walkers.tolist(), here.tolist(), strict=True):
            walks[walker].append(state)
        tick()
    return walks
