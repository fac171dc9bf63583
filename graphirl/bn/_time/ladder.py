"""Go through the readings at finer and finer resolutions, until two of them agree."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from graphirl.bn._refine.grid_pass import plan
from graphirl.bn._time.slices import Slice
from graphirl.bn._time.step import OutOfReach, Resolution
from graphirl.bn._time.sweep import Sweep, Task
from graphirl.errors import DataError, GraphIRLWarning, LimitError, check_memory, counted, offenders

# Work is counted in entries of tables; this many products cost as much as one.
_PRODUCTS_PER_ENTRY = 60
_FREE_WORK, _MOST_WORK, _MOST_WORK_IN_ALL = 3e4, 8e6, 1.5e9
_FEWEST_POINTS, _USUAL_POINTS, _FREE_POINTS, _MOST_POINTS = 28, 40, 80, 1500
_GROWTH = 1.5
_REACH, _MORE_REACH, _FURTHEST = 7.0, 0.5, 32.0
_CUT = 0.02  # of the tolerance: the share of histories that may touch the end of a mesh
_WILD_READING = "look for a wrong reading, or give the sensor heavier tails, as with a Student t"


class Judgement(NamedTuple):
    """The largest error, and words for where it is."""

    error: float
    what: str


def cost(slice_: Slice, named: Sequence[Hashable], known: Sequence[Hashable], n: int) -> Any:
    """The work and the bytes of one step with n points a variable, if these are `known`."""
    nodes = slice_.needed(named)
    kinds = {parent: own for node in nodes for parent, own in node.source.parents.items()}
    kinds |= {node.variable: node.states for node in nodes}
    last = [slice_.inputs[v] for v in slice_.inputs if v not in known]
    hidden = dict.fromkeys(
        [*last, *(node.variable for node in nodes if node.variable not in known)]
    )
    numbers = {variable: number for number, variable in enumerate(hidden)}
    sizes = [n if (states := kinds.get(v)) is None else len(states) for v in hidden]
    families = [last, slice_.state, *((*node.source.parents, node.variable) for node in nodes)]
    scopes = [tuple(numbers[v] for v in family if v in numbers) for family in families]
    entries = sum(prod(sizes[number] for number in scope) for scope in scopes)
    if entries > _MOST_WORK:
        return entries, 8.0 * entries
    tree = plan([*scopes, *((number,) for number in numbers.values())], sizes, {})
    work = entries + tree.operations / _PRODUCTS_PER_ENTRY
    return work, 16.0 * tree.entries(range(2)) + 150.0 * entries


class Ladder:
    """The resolutions that a task can afford."""

    def __init__(self, task: Task, memory_limit: float) -> None:
        self._task, self._memory_limit = task, memory_limit
        self._known = task.readings.always_known(task.n_steps)
        slices, finer = task.slices, int(_GROWTH * _FEWEST_POINTS)
        if not self.affords(finer, 1):
            work, size = self._cost(finer)
            state = [v for v in slices.first.state if v not in self._known]
            kinds = [slices.kinds[v] for v in state]
            combinations = prod(len(own) for own in kinds if own is not None)
            n_continuous = sum(own is None for own in kinds)
            parts = [counted(n_continuous, "continuous variable")] * bool(n_continuous)
            parts += [f"{combinations:,} combinations of states"] * (combinations > 1)
            excess = (
                f"{size / 2**30:.2g} GiB, where memory_limit allows {memory_limit / 2**30:.2g}"
                if size > memory_limit
                else f"{work / _MOST_WORK:.0%} of the work allowed"
            )
            raise LimitError(
                f"the state is too wide to carry. It holds {offenders(state, 8) or 'nothing'}, so "
                f"{' and '.join(parts) or 'one value'}, and a step would take {excess}. Carry "
                "fewer variables, give them fewer continuous parents, or model independent parts "
                "one at a time"
            )
        check_memory(
            "smoothing", self._stored(finer), memory_limit, "Smooth fewer rows, or use filter"
        )

    @property
    def first(self) -> Resolution:
        if self._cost(_FREE_POINTS)[0] <= _FREE_WORK * 4 and self.affords(2 * _FREE_POINTS, 1):
            return Resolution(_FREE_POINTS, _REACH, 2.5)
        is_light = self.affords(int(_GROWTH * _USUAL_POINTS), 1)
        return Resolution(_USUAL_POINTS if is_light else _FEWEST_POINTS, _REACH, 1.4)

    def affords(self, n: int, n_steps: int) -> bool:
        work, size = self._cost(n)
        fits = size + (n_steps > 1) * self._stored(n) <= self._memory_limit
        return fits and n <= _MOST_POINTS and work <= min(_MOST_WORK, _MOST_WORK_IN_ALL / n_steps)

    def _cost(self, n: int) -> tuple[float, float]:
        task = self._task
        named = [*task.wanted, *task.readings.columns]
        leaves = [
            v for v in task.readings.columns if task.slices.is_leaf(v) and v not in task.wanted
        ]
        costs = [cost(task.slices.at(step), named, [*self._known, *leaves], n) for step in (0, 1)]
        return max(work for work, _ in costs), max(size for _, size in costs)

    def _stored(self, n: int) -> float:
        task = self._task
        kinds = [task.slices.kinds[v] for v in task.slices.first.state if v not in self._known]
        size = prod(n if own is None else len(own) for own in kinds)
        return 16.0 * size * (task.n_steps - task.start) * task.is_smoothed


def converge(
    task: Task,
    collect: Callable[[Sweep], Any],
    judge: Callable[[Any, Any], Judgement],
    rtol: float,
    memory_limit: float,
    is_shown: bool,
) -> tuple[Any, Any, float, str]:
    """Return what was collected at two resolutions, finer first, with its error and method."""
    ladder = Ladder(task, memory_limit)
    resolution, coarse, best, stalls = ladder.first, None, None, 0
    strained = None  # the step that the last cut sweep could not follow
    for attempt in range(100):
        sweep = Sweep(task, resolution, is_shown)
        try:
            fine = collect(sweep)
        except OutOfReach:
            fine, sweep.cut, sweep.first_cut = None, 1.0, sweep.step
        is_cut = sweep.cut > _CUT * rtol
        if fine is not None:
            if sweep.is_exact:
                coarse = fine
            found = Judgement(np.inf, "the answer") if coarse is None else judge(fine, coarse)
            if sweep.blurred is not None:
                row = task.readings.name(sweep.blurred)
                found = Judgement(max(found.error, 1.0), f"the answer from {row} on")
            if is_cut:
                found = Judgement(max(found.error, min(sweep.cut / _CUT, 1.0)), found.what)
            stalls += bool(best and not is_cut and found.error > 0.7 * best[0].error)
            if not best or found.error <= best[0].error or is_cut:
                best = found, fine, fine if coarse is None else coarse, sweep
            if found.error <= rtol or sweep.is_exact or stalls > 2:
                break
            coarse = fine
        n, reach, slack = resolution
        if is_cut and (reach > 2 * _REACH or (best and best[3] is sweep)):
            strained = sweep.first_cut
        if is_cut and reach < _FURTHEST:
            reach = min(reach * 1.75, _FURTHEST)
        elif is_cut and attempt > 3:
            break
        resolution = Resolution(int(_GROWTH * n), reach + _MORE_REACH, slack)
        if not ladder.affords(resolution.n, task.n_steps if attempt else 1):
            break
    if not best:
        raise DataError(
            f"the readings in {task.readings.name(sweep.step)} are impossible after those before "
            f"them, or so unlikely that they cannot be followed: {_WILD_READING}"
        )
    found, fine, coarse, sweep = best
    if not found.error <= rtol:
        is_strained = sweep.cut > _CUT * rtol or resolution.reach > 3 * _REACH
        _warn(
            found,
            rtol,
            task.readings.name(strained) if is_strained and strained is not None else None,
        )
    return fine, coarse, found.error, "exact" if sweep.is_exact else "grid"


def _warn(found: Judgement, rtol: float, wild_row: str | None) -> None:
    size = f"{found.error:.1%}" if found.error < 1 else "100% or more"
    cause = (
        "The state is too fine in its detail for the points that can be afforded: give it more "
        "noise, narrower priors or fewer continuous variables, or raise rtol"
    )
    if wild_row:
        cause = (
            f"The readings up to {wild_row} take the state further from what was expected than "
            f"can be followed: {_WILD_READING}"
        )
    warnings.warn(
        f"{found.what} may be off by {size}, where rtol is {rtol:.2g}. {cause}",
        GraphIRLWarning,
        stacklevel=5,
    )
