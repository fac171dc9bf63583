"""Run the package's numerical code on the small graph. Only this module knows its array layout.

Each function takes a point and answers in the order of the symbols' tables. Kernels are looked up
in their modules at every call, so that what is checked is what a fit would run at that moment.
"""

import numpy as np
from scipy import sparse

from graphirl import lmdp
from graphirl.irl import _vb_kernels as kernels
from graphirl.irl.internal import Curvature, Design, Model, Strengths
from graphirl.labels import label_index
from graphirl.lmdp import _bellman, _choices, _problem, _twins
from graphirl.states import StateSpace
from graphirl.symbolic import _laplace_world as m
from graphirl.symbolic import _world as s


def _array(table: s.Table, point: s.Point) -> np.ndarray:
    return np.array([point[symbol] for symbol in table.values()])


def _by_group(table: s.Table, point: s.Point) -> np.ndarray:
    return _array(table, point).reshape(len(s.GROUPS), len(s.STATES))


def _space() -> StateSpace:
    return StateSpace.from_moves(label_index(s.STATES), *np.transpose(s.EDGES))


def _log(point: s.Point) -> _choices.Choices:
    counts = [[point.get(s.n.get((i, *edge)), 0.0) for edge in s.EDGES] for i in s.GROUPS]
    return _choices.Choices.from_counts(_space(), sparse.csr_array(np.array(counts)))


def _values(point: s.Point) -> kernels.Gaussian:
    return kernels.Gaussian(_by_group(s.mu_v, point), _by_group(s.sigma_v, point) ** 2)


def _weights(point: s.Point) -> kernels.Gaussian:
    return kernels.Gaussian(_array(s.mu_w, point), _array(s.sigma_w, point) ** 2)


def _prior(point: s.Point) -> kernels.Gamma:
    return kernels.Gamma(point[s.a0], point[s.b0])


def _alpha(point: s.Point) -> kernels.Gamma:
    return kernels.Gamma(point[s.a_alpha], point[s.b_alpha])


def _beta(point: s.Point) -> kernels.Gamma:
    return kernels.Gamma(point[s.a_beta], point[s.b_beta])


def _logits(point: s.Point) -> kernels.Gaussian:
    return kernels.logit_moments(_log(point), point[s.gamma], _values(point), _weights(point))


def _lam(point: s.Point) -> np.ndarray:
    return curvature(_array(s.xi, point))


def curvature(xi: np.ndarray) -> np.ndarray:
    return kernels.curvature(xi)


def _new_values(point: s.Point) -> kernels.Gaussian:
    others = _weights(point).mean, _array(s.eta, point), _lam(point), _alpha(point).mean
    return kernels.update_values(_log(point), point[s.gamma], *others)


def _new_weights(point: s.Point) -> kernels.Gaussian:
    others = _values(point).mean, _array(s.eta, point), _lam(point)
    evidence = kernels.weight_evidence(_log(point), point[s.gamma], *others)
    return kernels.update_weights(evidence, _beta(point).mean)


def value_means(point: s.Point) -> np.ndarray:
    return _new_values(point).mean.ravel()


def value_deviations(point: s.Point) -> np.ndarray:
    return np.sqrt(_new_values(point).variance).ravel()


def weight_means(point: s.Point) -> np.ndarray:
    return _new_weights(point).mean


def weight_deviations(point: s.Point) -> np.ndarray:
    return np.sqrt(_new_weights(point).variance)


def alpha(point: s.Point) -> tuple[float, float]:
    return kernels.update_precision(_values(point).moments(), _prior(point))


def beta(point: s.Point) -> tuple[float, float]:
    return kernels.update_precision(_weights(point).moments(), _prior(point))


def xi(point: s.Point) -> np.ndarray:
    return kernels.update_xi(_log(point), _logits(point), _array(s.eta, point))


def xi_condition(point: s.Point) -> np.ndarray:
    return xi(point) ** 2 - _array(s.xi, point) ** 2


def eta(point: s.Point) -> np.ndarray:
    return kernels.update_eta(_log(point), _logits(point), _lam(point))


def divergence(point: s.Point) -> list[float]:
    of_values = kernels.divergence_from_prior(
        _values(point).moments(), _alpha(point), _prior(point)
    )
    return [
        of_values
        + kernels.divergence_from_prior(_weights(point).moments(), _beta(point), _prior(point))
    ]


def free_energy(point: s.Point) -> list[float]:
    bound = _array(s.eta, point), _array(s.xi, point), _lam(point)
    return [divergence(point)[0] - kernels.expected_log_bound(_log(point), _logits(point), *bound)]


def policy(point: s.Point) -> np.ndarray:
    bellman, bias = _bellman.Bellman(_space(), point[s.gamma]), np.log(_array(s.passive, point))
    return np.exp([bellman.log_policy(bias, row) for row in _by_group(s.v, point)]).ravel()


def optimal_values(point: s.Point) -> np.ndarray:
    bellman, bias = _bellman.Bellman(_space(), point[s.gamma]), np.log(_array(s.passive, point))
    partitions = [bellman.log_partition(bias, row) for row in _by_group(s.v, point)]
    return _array(s.r, point) - np.ravel(partitions)


def costs(point: s.Point) -> np.ndarray:
    values, log_weights = _by_group(s.v, point), -_array(s.w, point)
    groups, unknown = label_index(s.GROUPS), np.zeros_like(values)
    problem = _problem.Problem(_space(), groups, point[s.gamma], log_weights, unknown)
    return _twins.from_values(problem, values).costs.to_numpy().T.ravel()


def two_states(stay: float, value: float, factor: float, gamma: float) -> list[list[float]]:
    """For each of the two LMDPs: p̄_11, v_1 and p*_11."""
    pair = lmdp.two_state_example(stay=stay, value=value, factor=factor, gamma=gamma)
    return [[m.passive.iloc[0], m.values.iloc[0, 0], m.policy.iloc[0, 0]] for m in pair]


def _laplace(point: s.Point, passive_is_given: bool = False) -> Curvature:
    """The default estimator's kernels at a point, which a `Curvature` holds together."""
    costs, weights = (
        Design(["feature"], _array(table, point)[:, None], np.ones(1))
        for table in (m.state_feature, m.edge_feature)
    )
    given = _array(m.omega, point) if passive_is_given else None
    model = Model(_space(), _log(point), point[s.gamma], given, costs, weights)
    unknowns = [point[x] for x in (m.UNKNOWNS_GIVEN_PASSIVE if passive_is_given else m.UNKNOWNS)]
    theta, u = np.split(np.array(unknowns), [-len(m.u)])
    strengths = Strengths(point[m.kappa], point[s.beta], point[m.tau])
    return Curvature(model, model.at(theta, u), strengths)


def laplace_objective(point: s.Point) -> float:
    here = _laplace(point)
    return here.model.objective(here.point, here.strengths)


def laplace_gradient(point: s.Point, passive_is_given: bool = False) -> np.ndarray:
    here = _laplace(point, passive_is_given)
    return np.concatenate(here.model.gradient(here.point, here.strengths, here.cost_jacobian))


def laplace_curvature(point: s.Point) -> np.ndarray:
    return _laplace(point).times(np.eye(len(m.THETA)))


def laplace_step(point: s.Point) -> np.ndarray:
    return np.concatenate(_laplace(point).newton_step(1e-14)[:2])
