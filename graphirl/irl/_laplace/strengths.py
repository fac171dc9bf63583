"""Choose the three prior strengths by maximising the evidence, from the training log alone.

At the maximum each strength is the number of directions that the data determine under that prior,
divided by their sum of squares (MacKay 1992). Those numbers are traces that involve H⁻¹, and are
estimated from a few fixed random sign vectors (Hutchinson 1989).
"""

import numpy as np

from graphirl.irl._laplace.curvature import Curvature, dots
from graphirl.irl._laplace.objective import LaplaceModel, Point, Strengths, squared_gaps

# A weak Gamma hyperprior, worth this many directions with this sum of squares, settles a strength
# that the log says nothing about.
_PRIOR_DIRECTIONS, _PRIOR_SQUARES = 0.5, 0.0005
_LARGEST_CHANGE = 1.5  # in the log of a strength, per update
_LARGEST_BOOST = 16.0
_SOLVED_TOGETHER = 5000  # unknowns
_SOLVE_TOL = 1e-2


class StrengthSearch:
    """Keeps the random sign vectors, and their last solutions as starts for the next solve."""

    def __init__(self, model: LaplaceModel, rng: np.random.Generator) -> None:
        n_probes = int(np.clip(8000 // model.size, 1, 4))
        lengths = model.blocks[0].stop, model.weight_jacobian.shape[0], len(model.choices.edges)
        self._probes = [
            rng.choice(np.array([-1, 1], np.int8), (length, n_probes)) for length in lengths
        ]
        self._solutions: dict[int, np.ndarray] = {}
        self._change, self._boost = np.zeros(3), np.ones(3)

    def determined(self, curvature: Curvature) -> np.ndarray:
        """For each prior, the effective number of its unknowns that the log determines."""
        model, (kappa, beta, tau) = curvature.model, curvature.strengths
        for_costs, for_weights, for_edges = self._probes
        resisted = curvature.resist(for_edges)
        rights = [
            curvature.cost_jacobian.T @ for_costs,
            model.weight_jacobian.T @ for_weights,
            model.logit_jacobian.T @ resisted,
        ]
        if model.size < _SOLVED_TOGETHER:  # one solve is faster, but three need less memory
            rights = [np.hstack(rights)]
        forms = np.concatenate([self._form(curvature, *numbered) for numbered in enumerate(rights)])
        forms = forms.reshape(3, -1).mean(axis=1)
        most = len(for_costs), len(for_weights), dots(for_edges, resisted).mean() / tau
        return np.clip(most - forms * [kappa, beta, 1 / tau], 0.0, most)

    def _form(self, curvature: Curvature, number: int, right: np.ndarray) -> np.ndarray:
        """zᵀ H⁻¹ z for each column z, in a form where the solver's error enters only squared."""
        self._solutions[number] = found = curvature.solve(
            right, _SOLVE_TOL, self._solutions.get(number)
        )
        return dots(found, 2 * right - curvature.times(found))

    def improved(self, curvature: Curvature, point: Point) -> tuple[Strengths, float]:
        """Update the strengths; also return the largest change, in its own standard errors."""
        directions = self.determined(curvature) + _PRIOR_DIRECTIONS
        change = np.log(directions / (squared_gaps(point) + _PRIOR_SQUARES) / curvature.strengths)
        # MacKay's update is slow where a prior has nothing to explain. So the step is doubled
        # each time that the change keeps its sign and at least half its size.
        is_steady = change * self._change > self._change**2 / 2
        self._boost = np.where(is_steady, np.minimum(2 * self._boost, _LARGEST_BOOST), 1.0)
        self._change = change
        step = np.clip(self._boost * change, -_LARGEST_CHANGE, _LARGEST_CHANGE)
        size = np.abs(change * np.sqrt(directions / 2)).max()
        return Strengths(*(curvature.strengths * np.exp(step)).tolist()), float(size)
