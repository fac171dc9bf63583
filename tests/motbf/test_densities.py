import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from graphirl import motbf
from graphirl.errors import DataError, GraphIRLWarning, ModelError

from support.quadrature import grid

BASES = ["spline", "mop", "mte"]
LEVELS = (np.arange(4000) + 0.5) / 4000


def distance(density, truth):
    """Total variation, as the expected shortfall of the approximation under the truth."""
    x = truth.ppf(LEVELS) if hasattr(truth, "ppf") else truth.icdf(LEVELS)
    return np.maximum(1 - density.pdf(x) / truth.pdf(x), 0).mean()


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(
    "truth",
    [stats.norm(2005, 4), stats.norm(1.7e9, 3600), stats.gamma(3, scale=1e-6), stats.beta(2, 5)],
)
def test_any_scale_meets_the_tolerance(truth, basis):
    density = motbf.approximate(truth, basis=basis)
    x, weights = grid(np.linspace(*density.support(), 400))
    assert distance(density, truth) < 1e-3
    assert (density.basis(x) @ density.coefficients).min() >= 0
    assert weights @ density.pdf(x) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    "truth",
    [
        stats.cauchy(),
        stats.gamma(0.5),
        stats.lognorm(2),
        stats.Mixture([stats.Normal(mu=0, sigma=1e-3), stats.Normal(mu=1e3)], weights=[0.3, 0.7]),
    ],
)
def test_splines_follow_tails_poles_and_distant_modes(truth):
    assert distance(motbf.approximate(truth), truth) < 1e-3


def test_tolerance_controls_the_error_and_a_miss_warns():
    assert distance(motbf.approximate(stats.norm(), tol=1e-6), stats.norm()) < 1e-6
    with pytest.warns(GraphIRLWarning, match="total variation"):
        density = motbf.approximate(stats.norm(1, 0.3), basis=motbf.MOP((-4, 4), 8))
    assert (density.basis(np.linspace(-4, 4, 9999)) @ density.coefficients).min() >= 0


def test_small_tail_probabilities_keep_their_size():
    density = motbf.approximate(stats.norm())
    assert density.logcdf(-4.5) == pytest.approx(stats.norm.logcdf(-4.5), abs=0.05)
    assert density.logsf(4.5) == pytest.approx(stats.norm.logsf(4.5), abs=0.05)
    assert density.sf(4.5) == pytest.approx(stats.norm.sf(4.5), rel=0.05)


def test_a_support_that_ends_inside_the_domain_is_sharp():
    density = motbf.approximate(stats.uniform(0, 1), (-1, 3))
    assert density.pdf([-0.001, 0.001, 0.999, 1.001]) == pytest.approx([0, 1, 1, 0], abs=1e-9)


def test_a_plain_function_is_normalised():
    density = motbf.approximate(np.sin, (0, np.pi))
    assert density.cdf(1.0) == pytest.approx((1 - np.cos(1)) / 2, abs=1e-4)


def test_a_users_basis():
    class Cosines(motbf.Basis):
        def evaluate(self, x):
            return np.cos(
                np.pi * np.outer((x - self.domain[0]) / np.ptp(self.domain), range(self.size))
            )

    assert distance(motbf.approximate(stats.norm(), basis=Cosines), stats.norm()) < 1e-3


def test_printed_coefficients():
    years = motbf.from_coefficients(
        np.polynomial.polynomial.polyfromroots([1990] * 4), (1990, 2020)
    )
    assert years.cdf(2005) == pytest.approx(0.5**5, rel=1e-9)

    def raw(x):
        return 1 + 2 * np.exp(-x) + 1e-9 * np.exp(x) - np.exp(-2 * x)

    mte = motbf.from_coefficients([1, 2, 1e-9, -1], (0, 20), basis="mte")
    x = np.linspace(0, 20, 9)
    assert mte.pdf(x) == pytest.approx(raw(x) / integrate.quad(raw, 0, 20)[0], rel=1e-9)


def test_conditional_approximation():
    hats = motbf.Hats(np.linspace(0, 1, 41))
    table = motbf.approximate(
        lambda p: stats.norm(p["z"] * {"up": 1, "down": -1}[p["way"]], 0.5),
        given={"way": ["up", "down"], "z": hats},
    )
    assert distance(table({"way": "down", "z": 0.31}), stats.norm(-0.31, 0.5)) < 1e-3


def test_it_acts_like_a_frozen_distribution():
    density, truth = motbf.from_coefficients([0, 1, -2, 1], (0, 1)), stats.beta(2, 3)
    x = np.array([[-1, 0.2], [0.7, 2]])
    for name in ("pdf", "logpdf", "cdf", "sf"):
        assert getattr(density, name)(x) == pytest.approx(getattr(truth, name)(x))
    for name in ("ppf", "isf", "interval"):
        assert getattr(density, name)(0.3) == pytest.approx(getattr(truth, name)(0.3))
    for name in ("mean", "var", "std", "median", "support"):
        assert getattr(density, name)() == pytest.approx(getattr(truth, name)())
    assert density.moment(3) == pytest.approx(truth.moment(3))
    assert density.entropy() == pytest.approx(truth.entropy(), abs=1e-7)
    assert density.expect(np.exp) == pytest.approx(truth.expect(np.exp))
    assert stats.kstest(density.rvs(5000, random_state=0), truth.cdf).pvalue > 0.01
    assert density.ppf([0, 1]) == pytest.approx([0, 1], abs=1e-4)


@given(st.lists(st.sampled_from([0, 0, 1e-9, 1, 7]), min_size=7, max_size=7).filter(any))
def test_ppf_inverts_cdf_across_empty_stretches(coefficients):
    density = motbf.Density(motbf.Spline([0, 1, 2, 5, 9]), coefficients)
    levels = np.linspace(0, 1, 21)
    assert density.cdf(density.ppf(levels)) == pytest.approx(levels, abs=1e-12)


@pytest.mark.parametrize("basis", BASES)
def test_sympy_expression_has_the_same_values(basis):
    density = motbf.approximate(stats.norm(2005, 4), basis=basis)
    expression = density.to_sympy("a + b")
    (symbol,) = expression.free_symbols
    assert symbol == sympy.Symbol("a + b")
    for x in (1900, 1999, 2006):
        assert float(expression.subs(symbol, x)) == pytest.approx(density.pdf(x), rel=1e-8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: motbf.from_coefficients([1, -2], (0, 1)), "negative: -1 at 1"),
        (lambda: motbf.from_coefficients([0], (0, 1)), "zero everywhere"),
        (lambda: motbf.from_coefficients([1], (1, 0)), "low < high"),
        (lambda: motbf.from_coefficients([1, 1], (0, 1e4), basis="mte"), "overflow"),
        (lambda: motbf.from_coefficients([[1], [-1]], (0, 1), given={"y": "ab"}), "must be a list"),
        (
            lambda: motbf.from_coefficients([[1], [-1]], (0, 1), given={"y": [7, 8]}),
            "at y=8 is neg",
        ),
        (lambda: motbf.approximate(stats.norm(0, 0)), "zero variance"),
        (lambda: motbf.approximate(stats.poisson(3)), "continuous scipy"),
        (lambda: motbf.approximate(stats.norm(), (50, 60)), "outside its domain"),
        (lambda: motbf.approximate(np.sin), "and a domain"),
        (lambda: motbf.approximate(stats.norm(), basis="wavelet"), "basis must be"),
        (lambda: motbf.Spline([0, 2, 1]), "sorted"),
        (lambda: motbf.Hats([0, 0]), "increase"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ModelError, match=message):
        make()


def test_a_level_outside_the_unit_interval_is_refused():
    with pytest.raises(DataError, match="between 0 and 1"):
        motbf.approximate(stats.norm()).ppf(95)
