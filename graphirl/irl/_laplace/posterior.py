"""Draws and standard errors from the Laplace approximation around a fitted mode."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from graphirl.irl._estimator import Posterior
from graphirl.irl._laplace.curvature import Curvature
from graphirl.irl._laplace.mode import FIRST_STRENGTHS, as_edge_costs
from graphirl.irl._laplace.objective import LaplaceModel
from graphirl.lmdp import Solution
from graphirl.lmdp.internal import Choices, from_values, problem_of
from graphirl.transitions.internal import counts_of

_DRAW_TOL = 1e-4
_BLOCK_ENTRIES = 2_000_000
_FLAT_COSTS = 1000  # a prior precision: costs then vary by about 0.03


class LaplacePosterior(Posterior):
    """The Gaussian around a fit's mode, given its prior strengths."""

    @cached_property
    def _curvature(self) -> Curvature:
        problem = problem_of(self.centre)
        space, given = problem.space, problem.log_passive if self.passive_is_given else None
        choices = Choices.from_counts(space, counts_of(self.log))
        model = LaplaceModel(space, choices, problem.gamma, given, *self.features.designs(space))
        point = model.at(self.arrays["theta"], self.arrays["u"])
        return Curvature(model, point, FIRST_STRENGTHS._replace(**self.hyperparameters))

    def caveat(self) -> str:
        if self.hyperparameters["cost"] <= _FLAT_COSTS or self.features.cost:
            return super().caveat()
        return (
            f"{super().caveat()} This log shows almost no differences in the costs of states, so "
            "the cheapest means little; any difference between the groups is in edge_costs."
        )

    def draws(self, n: int, seed: int) -> Iterator[Solution]:
        problem, curvature, model = problem_of(self.centre), self._curvature, self._curvature.model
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

    def coefficients(self) -> pd.DataFrame:
        model = self._curvature.model
        cost, passive, width = model.cost_design, model.passive_design, model.cost_columns.shape[1]
        first_cost, first_passive = model.blocks[2].start, model.blocks[3].start
        rows = [
            ("cost", name, group, first_cost + number * width + at, cost.scales[at])
            for at, name in enumerate(cost.names)
            for number, group in enumerate(self.centre.groups)
        ]
        rows += [
            ("passive", name, "", first_passive + at, passive.scales[at])
            for at, name in enumerate(passive.names)
        ]
        table = pd.DataFrame(rows, columns=["part", "feature", "group", "position", "scale"])
        positions, scales = table.position.to_numpy(dtype=int), table.scale.to_numpy(dtype=float)
        variances = np.empty(len(table))
        n_blocks = 1 + len(table) * model.size // _BLOCK_ENTRIES
        for block in np.array_split(np.arange(len(table)), n_blocks):
            units = np.zeros((model.size, len(block)))
            units[positions[block], np.arange(len(block))] = 1.0
            variances[block] = (units * self._curvature.solve(units, 1e-6)).sum(axis=0)
        estimates = self._curvature.point.theta[positions] / scales
        index = pd.MultiIndex.from_frame(table[["part", "feature", "group"]])
        errors = np.sqrt(variances) / scales
        return pd.DataFrame({"estimate": estimates, "standard_error": errors}, index)
