"""Claims about the paper's variational Bayes: its updates, its free energy and λ."""

from collections.abc import Callable

import numpy as np
import sympy as sp

from graphirl.symbolic import _code, _derive, _model, _printed
from graphirl.symbolic import _world as s
from graphirl.symbolic._check import Check, Derivation, Mismatch, require_equal
from graphirl.symbolic._on_graph import Equation, graph_check

_XI = np.array([0, 1e-300, 1e-12, 1e-6, 1e-3, 1, 30, 1e4])


def _each(lefts: s.Table, derived: Callable, printed: Callable) -> list[Equation]:
    return [(left, derived(at), printed(*at)) for at, left in lefts.items()]


def _value_means() -> list[Equation]:
    return _each(s.mu_v, lambda at: _derive.normal(s.v[at])[0], _printed.value_mean)


def _value_deviations() -> list[Equation]:
    return _each(s.sigma_v, lambda at: _derive.normal(s.v[at])[1], _printed.value_deviation)


def _weight_means() -> list[Equation]:
    return _each(s.mu_w, lambda at: _derive.normal(s.w[at])[0], _printed.weight_mean)


def _weight_deviations() -> list[Equation]:
    return _each(s.sigma_w, lambda at: _derive.normal(s.w[at])[1], _printed.weight_deviation)


def _alpha() -> list[Equation]:
    return list(zip((s.a_alpha, s.b_alpha), _derive.gamma(s.alpha), _printed.alpha(), strict=True))


def _beta() -> list[Equation]:
    return list(zip((s.a_beta, s.b_beta), _derive.gamma(s.beta), _printed.beta(), strict=True))


def _xi_conditions() -> list[Equation]:
    energy = sp.Function("F")
    lefts = {
        at: energy(xi).diff(xi) / (s.moves(*at[:2]) * s.lam(xi).diff(xi)) for at, xi in s.xi.items()
    }
    return _each(lefts, _derive.xi_condition, _printed.xi_condition)


def _xis() -> list[Equation]:
    return _each(s.xi, _derive.xi, lambda *at: sp.sqrt(sp.expand(_printed.xi_squared(*at))))


def _etas() -> list[Equation]:
    return _each(s.eta, _derive.eta, _printed.eta_update)


def _free_energy() -> Derivation:
    energy = _model.free_energy()
    return Derivation(sp.Eq(sp.Symbol("F"), energy, evaluate=False), s.evaluate([energy]))


def _gamma_constant() -> Derivation:
    constant = sp.powsimp(1 / _model.gamma_integral())
    require_equal(constant, s.b0**s.a0 / sp.gamma(s.a0), "constant")
    printed_mass = s.a0**s.b0 / sp.gamma(s.a0) / constant
    if printed_mass.subs({s.a0: sp.Rational(1, 10), s.b0: sp.Rational(1, 100)}) == 1:
        raise Mismatch("the printed density integrates to 1 at the paper's a0 and b0")
    # With no moves the free energy is the divergence from the prior, where the constant enters.
    divergence = _model.free_energy().xreplace(dict.fromkeys(s.n.values(), sp.S.Zero))
    density = constant * s.alpha ** (s.a0 - 1) * sp.exp(-s.b0 * s.alpha)
    return Derivation(sp.Eq(sp.Function("P")(s.alpha), density), s.evaluate([divergence]))


def _lambda_limit() -> Derivation:
    xi = sp.Symbol("xi", positive=True)
    curvature = s.spell_out(s.lam(xi))
    limit = sp.limit(curvature, xi, 0)
    require_equal(limit, sp.Rational(1, 8), "limit")
    # σ(ξ) − 1/2 cancels 300 digits at the smallest ξ.
    numbers = [curvature.xreplace({xi: sp.Float(x, 350)}) if x else limit for x in _XI]
    return Derivation(sp.Eq(sp.Limit(curvature, xi, 0), limit, evaluate=False), numbers)


CHECKS = (
    Check(
        "(11) gamma constant",
        "is b0^a0/Gamma(a0) by integration, not the printed a0^b0/Gamma(a0)",
        _gamma_constant,
        lambda: [_code.divergence(point) for point in s.points()],
    ),
    Check(
        "(14) free energy",
        "the expectation, with every constant",
        _free_energy,
        lambda: [_code.free_energy(point) for point in s.points()],
    ),
    Check("(17) lambda", "tends to 1/8 at 0", _lambda_limit, lambda: _code.curvature(_XI.copy())),
    graph_check("(22) value mean", "by completing the square", _value_means, _code.value_means),
    graph_check(
        "(23) value deviation",
        "by completing the square",
        _value_deviations,
        _code.value_deviations,
    ),
    graph_check("(24) weight mean", "by completing the square", _weight_means, _code.weight_means),
    graph_check(
        "(25) weight deviation",
        "by completing the square",
        _weight_deviations,
        _code.weight_deviations,
    ),
    graph_check("(26) alpha", "by matching a gamma density", _alpha, _code.alpha, shown=2),
    graph_check("(27) beta", "by matching a gamma density", _beta, _code.beta, shown=2),
    graph_check("(28) xi condition", "by differentiating (14)", _xi_conditions, _code.xi_condition),
    graph_check("(29) xi", "by setting that derivative to zero", _xis, _code.xi),
    graph_check("(30) eta", "by setting a derivative of (14) to zero", _etas, _code.eta),
)
