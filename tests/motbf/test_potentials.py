import numpy as np
import pytest
from hypothesis import given

from graphirl import motbf
from graphirl.errors import DataError, ModelError

from support.quadrature import grid, random_splits
from support.worlds import seeds

DOMAIN = (-1.0, 2.0)
AT = {"x": np.array([-0.9, 0.3, 1.7]), "y": np.array([1.1, -0.2, 0.4]), "d": ["a", "b", "b"]}


def random_factor(rng):
    """A potential over x, y and d in random bases, and the points at which it has kinks."""
    frames, kinks = {}, list(DOMAIN)
    for name in rng.permutation(["x", "y"]).tolist():
        splits = random_splits(rng, DOMAIN)
        options = [motbf.MOP(DOMAIN, 3), motbf.MTE(DOMAIN, 3), motbf.Spline(splits)]
        frames[name] = [*options, motbf.Cells(splits), motbf.Hats(splits)][rng.integers(5)]
        kinks += splits.tolist()
    shape = [frame.size for frame in frames.values()]
    coefficients = rng.normal(size=(*shape, 2))
    return motbf.FactorisedPotential(coefficients, {**frames, "d": ["a", "b"]}), kinks


def value(potential):
    return potential({name: AT[name] for name in potential.variables})


@given(seeds)
def test_combination_is_the_commutative_and_associative_product(seed):
    rng = np.random.default_rng(seed)
    a, b, c = (random_factor(rng)[0] for _ in range(3))
    c = c.marginalise("x")
    expected = pytest.approx(value(a) * value(b) * value(c))
    assert value((a * b) * c) == expected
    assert value(a * (b * c)) == expected
    assert value(c * b * a) == expected
    assert value(c * c) == pytest.approx(value(c) ** 2)


@given(seeds)
def test_marginalisation_is_the_integral_in_any_order(seed):
    rng = np.random.default_rng(seed)
    (a, first), (b, second), (c, third) = (random_factor(rng) for _ in range(3))
    x, weights = grid(first + second + third, 12)
    product = a * b * c
    heights = [product({"x": x[:, None], "y": x, "d": state}) for state in "ab"]
    total = pytest.approx(weights @ sum(heights) @ weights, abs=1e-9)
    assert product.total() == total
    assert product.marginalise("y").marginalise("d").marginalise("x")({}) == total
    assert product.marginalise("x", "d")({"y": x}) == pytest.approx(
        weights @ sum(heights), abs=1e-9
    )


@given(seeds)
def test_the_operations_are_closed_and_lazy(seed):
    rng = np.random.default_rng(seed)
    a, b = (random_factor(rng)[0] for _ in range(2))
    summed = a.marginalise("x") * b
    assert type(a * b) is type(a.restrict({"x": 0})) is motbf.FactorisedPotential
    assert type(summed) is type(summed.marginalise("y")) is motbf.SPFactorisedPotential
    assert summed.marginalise("y").size == a.size + b.size
    first, second = a.restrict({"y": 0.5}).marginalise("x"), a.marginalise("x").restrict({"y": 0.5})
    assert value(first) == pytest.approx(value(second))


def test_values_are_the_sum_of_basis_functions():
    potential = motbf.FactorisedPotential(
        [[1, 2], [3, 4]], {"x": motbf.MOP((0, 2), 2), "z": motbf.Cells([0, 1, 2])}
    )
    assert potential({"x": [1.5, 1.5, 3], "z": [0.5, 1, 1]}) == pytest.approx([2.5, 4, 0])


def test_marginal_is_normalised():
    prior = motbf.from_coefficients([1], (0, 1), given={}).to_potential("x")
    coin = motbf.Conditional(["tails", "heads"], np.eye(2), given={"x": motbf.Hats([0, 1])})
    heads = coin.to_potential("toss").restrict({"toss": "heads"})
    posterior = (prior * heads * heads * heads).marginal("x")
    assert posterior.pdf([0.5, 1]) == pytest.approx([0.5, 4])  # Beta(4, 1)


def test_bad_input():
    potential = motbf.FactorisedPotential([1, 2], {"d": ["a", "b"]})
    with pytest.raises(ModelError, match="disagree on the states of 'd'"):
        potential * motbf.FactorisedPotential([1, 2], {"d": ["b", "a"]})
    with pytest.raises(ModelError, match=r"shape \(2,\)"):
        motbf.FactorisedPotential([1, 2, 3], {"d": ["a", "b"]})
    with pytest.raises(DataError, match="unknown variable: 'e'"):
        potential.marginalise("e")
    with pytest.raises(DataError, match="unknown state: 'c'"):
        potential.restrict({"d": "c"})
    with pytest.raises(DataError, match="no value was given for 'd'"):
        potential({})
