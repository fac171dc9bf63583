"""Draws, intervals and standard errors from the Laplace approximation around a fitted mode."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from graphirl.irl._curvature import Curvature
from graphirl.irl._features import Features
from graphirl.irl._laplace import FIRST_STRENGTHS, as_edge_costs
from graphirl.irl._laplace_model import Model
from graphirl.lmdp import Solution
from graphirl.lmdp.internal import Choices, from_values
from graphirl.transitions import Transitions

_DRAW_TOL = 1e-4
_BLOCK_ENTRIES = 2_000_000


class Posterior:
    """The Gaussian around a fit's mode, given its prior strengths."""

    def __init__(
        self,
        mode: Solution,
        log: Transitions,
        passive_is_given: bool,
        features: Features,
        strengths: Mapping[str, float],
        unknowns: Mapping[str, np.ndarray],
    ) -> None:
        self._mode, problem = mode, mode._problem
        choices = Choices.from_counts(problem.space, log._counts)
        given = problem.log_passive if passive_is_given else None
        self._model = Model(
            problem.space, choices, problem.gamma, given, *features.designs(problem.space)
        )
        point = self._model.at(unknowns["theta"], unknowns["u"])
        self._curvature = Curvature(self._model, point, FIRST_STRENGTHS._replace(**strengths))

    def draws(self, n: int, seed: int) -> Iterator[Solution]:
        model, problem, curvature = self._model, self._mode._problem, self._curvature
        rng, choices = np.random.default_rng(seed), model.choices
        shape = (choices.shape[0], choices.n_edges)
        at_once = int(np.clip(_BLOCK_ENTRIES // (shape[0] * shape[1]), 1, 25))
        for first in range(0, n, at_once):
            changes, u_changes = curvature.draw(min(at_once, n - first), rng, _DRAW_TOL)
            for change, u_change in zip(changes.T, u_changes.T, strict=True):
                theta = curvature.point.theta + change
                values, log_weights = model.values(theta), model.log_weights(theta)
                dislikes = rng.normal(0.0, curvature.strengths.edge**-0.5, shape)
                dislikes[choices.groups, choices.edges] = curvature.point.u + u_change
                edge_costs = as_edge_costs(problem.bellman, log_weights, values, dislikes)
                yield from_values(
                    replace(problem, log_passive=log_weights, edge_costs=edge_costs), values
                )

    def deviations(self, read: Callable[[Solution], np.ndarray], n: int, seed: int) -> np.ndarray:
        """The root mean square distance of a quantity's draws from its value at the mode."""
        centre = read(self._mode)
        return np.sqrt(sum((read(draw) - centre) ** 2 for draw in self.draws(n, seed)) / n)

    def coefficients(self) -> pd.DataFrame:
        model, groups = self._model, self._mode.groups
        cost, passive = model.cost_design, model.passive_design
        first_cost, first_passive = model.blocks[2].start, model.blocks[3].start
        rows = [
            (
                "cost",
                name,
                group,
                first_cost + number * model.cost_columns.shape[1] + at,
                cost.scales[at],
            )
            for at, name in enumerate(cost.names)
            for number, group in enumerate(groups)
        ]
        rows += [
            ("passive", name, "", first_passive + at, passive.scales[at])
            for at, name in enumerate(passive.names)
        ]
        table = pd.DataFrame(rows, columns=["part", "feature", "group", "position", "scale"])
        positions, scales = table.position.to_numpy(dtype=int), table.scale.to_numpy(dtype=float)
        variances = np.empty(len(table))
        for block in np.array_split(
            np.arange(len(table)), 1 + len(table) * model.size // _BLOCK_ENTRIES
        ):
            units = np.zeros((model.size, len(block)))
            units[positions[block], np.arange(len(block))] = 1.0
            variances[block] = (units * self._curvature.solve(units, 1e-6)).sum(axis=0)
        estimates = self._curvature.point.theta[positions] / scales
        index = pd.MultiIndex.from_frame(table[["part", "feature", "group"]])
        return pd.DataFrame(
            {"estimate": estimates, "standard_error": np.sqrt(variances) / scales}, index
        )
