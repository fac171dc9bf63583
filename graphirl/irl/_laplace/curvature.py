"""The Gauss-Newton curvature of the posterior, which is the precision of its Laplace approximation.

Each u belongs to one choice, so it is eliminated in closed form. An option with q expected moves
then has the stiffness d = 1 / (1/q + 1/τ), and a choice the curvature W = diag(d) − d dᵀ / Σd:

    H = Lᵀ W L + κ Jᵀ J + β Mᵀ M + ridge.

H is never formed. Systems are solved by conjugate gradients, for many right-hand sides at once;
these are the columns of two-dimensional arrays.
"""

import numpy as np
from scipy import sparse

from graphirl.irl._laplace.objective import LaplaceModel, Point, Strengths
from graphirl.irl._threads import in_parallel

_MOST_STEPS = 2000
_WEAK_PRIOR = 10.0  # up to this strength, a prior is no stiffer than the data


class Curvature:
    """H at one point."""

    def __init__(self, model: LaplaceModel, point: Point, strengths: Strengths) -> None:
        self.model, self.point, self.strengths = model, point, strengths
        self.cost_jacobian = model.cost_jacobian(point)
        self._rows = model.choices.rows
        self._expected = np.maximum(model.choices.trials * point.chances, 1e-100)[:, None]
        self._stiffness = 1 / (1 / self._expected + 1 / strengths.edge)
        self._totals = self._rows.sum(self._stiffness)
        shares = (self._stiffness / self._rows.spread(self._totals))[:, 0]
        self._averager = self._rows.weighted_adder(shares)
        self._priors = [
            (strengths.cost, self.cost_jacobian, self.cost_jacobian.T),
            (strengths.passive, model.weight_jacobian, model.weight_jacobian.T),
        ]
        self._to_theta = model.logit_jacobian.T

        # The preconditioner is H's diagonal, plus a term for the directions that no move reveals.
        # Only the priors act on those, so the diagonal overstates their curvature.
        blind = model.blind_directions
        diagonal = (self._stiffness[:, 0] * (1 - shares)) @ _squared(model.logit_jacobian)
        along_blind = _squared(blind) @ model.ridge
        for strength, jacobian, _ in self._priors:
            diagonal += strength * _squared(jacobian).sum(axis=0)
            along_blind += strength * _squared(jacobian @ blind.T).sum(axis=0)
        self._scale = 1 / (diagonal + model.ridge)[:, None]
        self._blind = blind, blind.T, 1 / along_blind[:, None]

        # A coefficient can change together with the costs or weights that it explains, at no cost
        # under their prior. The preconditioner misses this and understates the residual in that
        # direction, so the tolerance is tightened in proportion to the prior's strength.
        has_coefficients = model.size > model.blocks[1].stop
        stiffest = max(strengths.cost, strengths.passive, _WEAK_PRIOR)
        self._tightening = _WEAK_PRIOR / stiffest if has_coefficients else 1.0

    def resist(self, changes: np.ndarray) -> np.ndarray:
        """W times changes of the logits."""
        forces = self._rows.spread(self._averager @ changes)
        np.subtract(changes, forces, out=forces)
        forces *= self._stiffness
        return forces

    def times(self, directions: np.ndarray) -> np.ndarray:
        """H times changes of θ."""

        def of_moves() -> np.ndarray:
            return self._to_theta @ self.resist(self.model.logit_jacobian @ directions)

        def of_priors() -> np.ndarray:
            product = self.model.ridge[:, None] * directions
            for strength, jacobian, transposed in self._priors:
                product += transposed @ (strength * (jacobian @ directions))
            return product

        first, second = in_parallel(
            lambda part: part(), [of_moves, of_priors], len(self._stiffness)
        )
        return np.add(first, second, out=first)

    def solve(self, right: np.ndarray, tol: float, start: np.ndarray | None = None) -> np.ndarray:
        """H⁻¹ times `right`, until each preconditioned residual has shrunk by `tol`."""
        tol *= self._tightening
        solution = np.zeros_like(right) if start is None else start.copy()
        residual = right.copy() if start is None else right - self.times(start)
        goal = tol**2 * dots(right, self._precondition(right))
        direction = self._precondition(residual)
        size = dots(residual, direction)
        goal = np.maximum(goal, 1e-20 * size)  # a right-hand side of zero has to stop too
        for _ in range(_MOST_STEPS):
            if not (is_busy := size > goal).any():
                break
            image = self.times(direction)
            step = np.divide(size, dots(direction, image), out=np.zeros_like(size), where=is_busy)
            solution += step * direction
            residual -= step * image
            improved = self._precondition(residual)
            size, previous = dots(residual, improved), size
            direction *= np.divide(size, previous, out=np.zeros_like(size), where=is_busy)
            direction += improved
        return solution

    def newton_step(self, tol: float) -> tuple[np.ndarray, np.ndarray, float]:
        """The step in θ and in u, and the fall in the objective that its slope promises."""
        in_theta, in_u = self.model.gradient(self.point, self.strengths, self.cost_jacobian)
        tau, resisted = self.strengths.edge, self.resist(in_u[:, None])
        step = self.solve(-in_theta[:, None] - self._to_theta @ resisted / tau, tol)
        u_step = (self.follow(step) + resisted / tau**2)[:, 0] - in_u / tau
        return step[:, 0], u_step, -float(in_theta @ step[:, 0] + in_u @ u_step)

    def follow(self, changes: np.ndarray) -> np.ndarray:
        """How the best u moves with θ."""
        return self.resist(self.model.logit_jacobian @ changes) / self.strengths.edge

    def draw(self, n: int, rng: np.random.Generator, tol: float) -> tuple[np.ndarray, np.ndarray]:
        """Columns of deviations of θ and of u from the Laplace approximation's mean."""

        def noise(length: int) -> np.ndarray:
            return rng.standard_normal((length, n))

        # H⁻¹ z has covariance H⁻¹ when z has covariance H, which is a sum of squares.
        n_options = len(self._stiffness)
        pushes = self._to_theta @ self.resist(noise(n_options) / np.sqrt(self._stiffness))
        pushes += np.sqrt(self.model.ridge)[:, None] * noise(self.model.size)
        for strength, jacobian, transposed in self._priors:
            pushes += np.sqrt(strength) * (transposed @ noise(jacobian.shape[0]))
        changes = self.solve(pushes, tol)
        precision = self._expected + self.strengths.edge
        common = self._rows.spread(noise(len(self._totals)) / np.sqrt(self._totals))
        own = noise(n_options) / np.sqrt(precision) + common * self._expected / precision
        return changes, self.follow(changes) + own

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        blind, transposed, scale = self._blind
        return self._scale * residual + transposed @ (scale * (blind @ residual))


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)


def _squared(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), shape=matrix.shape)
