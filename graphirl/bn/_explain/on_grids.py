"""Every variable's effect on a target at once, on grids that are refined until those settle.

One propagation, with the posterior weighted by a function of the target, gives that function's mean
in every cell of every variable.
"""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from graphirl.bn._explain.effects import Effect, Effects, centres, effect_of, of_amount, of_cases
from graphirl.bn._explain.target import Event, Target
from graphirl.bn._refine.cells import Cells, within
from graphirl.bn._refine.findings import FAINT
from graphirl.bn._refine.grid import finer_passes
from graphirl.bn._refine.grid_pass import Placer
from graphirl.bn._refine.question import Question
from graphirl.bn._refine.weighted import Weight, WeightedPass, blend
from graphirl.bn._specification.rules import is_within
from graphirl.motbf.internal import Window


def effects_on_grids(
    question: Question,
    target: Target,
    variables: Sequence[Hashable],
    answer: tuple[float, float],
    rtol: float,
    memory_limit: float,
) -> Effects | None:
    """`answer` and its error come from a checked query, which a grid has to agree with."""
    contractions = 3 * (len(target.cases) or 3)
    passes = finer_passes(question, memory_limit, partial(_Pass, target, variables), contractions)
    found, coarse, size = None, None, 0
    before = dict.fromkeys(variables, np.zeros(3))
    for count, (fine, n, is_resolved, is_next_cheap) in enumerate(passes):
        if not fine.masses or fine.is_tempered or not fine.scale:
            coarse = None
            continue
        if not n:
            return Effects(fine.effects, before, fine.scale, "exact")
        if coarse:
            ratio, effects, errors = n / size, {}, {}
            astray = max(abs(fine.answer - answer[0]) - 2 * answer[1], 0.0)
            least = np.array([astray / fine.scale + (not is_resolved), astray, astray])
            for variable, effect in fine.effects.items():
                # As for decisions: correct for a smooth error, and allow for that of a jump.
                change = effect.figures - coarse.effects[variable].figures
                share = float(np.clip(effect.share + change[0] / (ratio**2 - 1), 0, 1))
                effects[variable] = effect._replace(share=share)
                errors[variable] = np.max([abs(change) / (ratio - 1), before[variable], least], 0)
                before[variable] = abs(change) / 8
            found = Effects(effects, errors, fine.scale, "grid")
            if found.error <= rtol / (20 if is_next_cheap else 1) and (
                count > 1 or not is_next_cheap
            ):
                break
        coarse, size = fine, n
    return found


class _Pass(WeightedPass):
    def __init__(
        self,
        target: Target,
        variables: Sequence[Hashable],
        question: Question,
        placer: Placer,
        memory_limit: float,
    ) -> None:
        def with_edges(variable: Hashable, bounds: tuple[float, float], is_reach: bool) -> Cells:
            cells = placer(variable, bounds, is_reach)
            window = target.cases[0].get(variable) if target.cases else None
            ends = [end for end in window[:2] if np.isfinite(end)] if window else []
            return within(np.append(cells.edges, ends), bounds) if ends else cells

        self._target, self._asked = target, variables
        super().__init__(question, with_edges, memory_limit)

    def weigh(self) -> None:
        nodes, masses = self._question.nodes, self.masses
        if self._target.cases:
            tilts = [self.tilted(self._weights(case)) for case in self._target.cases]
            joints = {v: np.array([total * own[v] for total, own in tilts]) for v in masses}
            if len(tilts) == 1:
                rest = {v: (masses[v] - own[0]).clip(0) for v, own in joints.items()}
                joints = {v: np.vstack([own, rest[v]]) for v, own in joints.items()}
                tilts.append((0.0, {v: own / (own.sum() or 1) for v, own in rest.items()}))
            chances = joints[self._asked[0]].sum(axis=1)
            self.answer, self.scale = chances[0], min(chances[0], chances[1:].sum())
            curves = {variable: of_cases(joints[variable]) for variable in self._asked}
        else:
            (target,) = self._target.variables
            values = centres(self.cells[target], nodes[target].states)
            self.answer = float(masses[target] @ values)
            distances = values - self.answer
            parts = distances.clip(0), (-distances).clip(0), distances**2
            tilts = [self.tilted([Weight((target,), part)]) for part in parts]
            (up, above), (down, below), (variance, _) = tilts
            self.scale = np.sqrt(variance)
            curves = {
                v: of_amount(masses[v], up * above[v] - down * below[v], self.answer, variance)
                for v in self._asked
            }
        least = FAINT if any(own.n_ranges for own in self.cells.values()) else 0.0
        self.effects: dict[Hashable, Effect] = {
            v: effect_of(*curves[v], masses[v], least, self.cells[v], nodes[v].states)
            for v in self._asked
        }
        self.masses = blend([(len(tilts), masses), *((1.0, own) for _, own in tilts)])

    def _weights(self, event: Event) -> list[Weight]:
        def in_cells(variable: Hashable, soft: Window | np.ndarray) -> np.ndarray:
            if not isinstance(soft, Window):
                return soft
            cells = self.cells[variable]
            inside = np.diff(cells.edges.clip(soft.low, soft.high)) / np.diff(cells.edges)
            return np.append(inside, is_within(cells.atoms, soft))

        return [Weight((variable,), in_cells(variable, soft)) for variable, soft in event.items()]
