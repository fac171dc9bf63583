import dataclasses

import pytest

from graphirl import motbf
from graphirl.motbf._potentials.quadrature import Quadrature
from graphirl.symbolic import _functions, _motbf_checks

NUDGE = 1 + 1e-6
BASES = ("MOP", "MTE", "spline")
TABLES = ("table for cells", "table for one set of hats", "table for several sets of hats")


def failures():
    return {check.name for check in _motbf_checks.CHECKS if not check.run().ok}


def claims(*kinds, bases=BASES):
    return {f"{basis} {kind}" for basis in bases for kind in kinds}


def afresh(name):
    (check,) = (check for check in _motbf_checks.CHECKS if check.name == name)
    return dataclasses.replace(check).run()


def nudge(monkeypatch, owner, name, when=lambda *args: True):
    right = getattr(owner, name)

    def wrong(*args, **options):
        return right(*args, **options) * (NUDGE if when(*args) else 1)

    monkeypatch.setattr(owner, name, wrong)


def test_every_basis_has_every_claim():
    expected = claims("integrals", "moments", "products", "posteriors", *TABLES)
    assert {check.name for check in _motbf_checks.CHECKS} == expected | {"marginalisation"}
    assert not failures()


def test_a_wrong_table_is_caught_and_is_the_one_that_inference_uses(monkeypatch):
    nudge(monkeypatch, Quadrature, "weights")
    assert failures() == claims("products", "posteriors", *TABLES) | {"marginalisation"}


def test_a_table_that_is_wrong_only_for_one_set_of_hats_is_caught(monkeypatch):
    nudge(monkeypatch, Quadrature, "weights", lambda rule, *_: type(rule.basis) is motbf.Hats)
    assert failures() == claims("table for one set of hats", "posteriors")


def test_a_table_that_is_wrong_only_in_a_window_is_caught(monkeypatch):
    nudge(monkeypatch, Quadrature, "weights", lambda _, window=None: window and window.power == 2)
    assert failures() == claims(*TABLES)


def test_wrong_values_at_the_points_are_caught_and_are_those_that_inference_uses(monkeypatch):
    nudge(monkeypatch, Quadrature, "at_points")
    assert failures() >= claims("products", "posteriors", *TABLES)


def test_wrong_integrals_are_caught(monkeypatch):
    nudge(monkeypatch, motbf.Basis, "integrals")
    assert failures() >= claims("integrals")


@pytest.mark.parametrize("method", ["moment", "var", "cdf"])
def test_a_wrong_moment_is_caught(monkeypatch, method):
    nudge(monkeypatch, motbf.Density, method)
    assert failures() == claims("moments")


def test_a_wrong_basis_function_is_caught(monkeypatch):
    nudge(monkeypatch, motbf.MTE, "evaluate")
    assert failures() >= claims("integrals", "products", *TABLES, bases=["MTE"])


def test_a_wrong_marginal_is_caught(monkeypatch):
    right, factor = motbf.Potential.marginalise, motbf.FactorisedPotential(NUDGE, {})
    monkeypatch.setattr(motbf.Potential, "marginalise", lambda *args: right(*args) * factor)
    assert failures() == claims("products") | {"marginalisation"}


def test_a_misstated_proposition_is_caught(monkeypatch):
    right = _motbf_checks._proposition
    monkeypatch.setattr(_motbf_checks, "_proposition", lambda h, *bases: right(1 - h, *bases))
    assert "differs from the stated one" in afresh("marginalisation").detail


def test_too_few_points_fail_the_proof(monkeypatch):
    right = _functions.gauss_lagrange
    monkeypatch.setattr(_functions, "gauss_lagrange", lambda splits, n: right(splits, n - 1))
    assert "do not fix" in afresh("MOP table for several sets of hats").detail
