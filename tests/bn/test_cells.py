"""Tables as people have them: backed by Arrow, in polars, or with units on their numbers."""

import numpy as np
import pandas as pd
import pytest

from graphirl import bn
from graphirl.errors import DataError


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    kind = rng.choice(["a", "b", "?"], 120)
    price = rng.normal(np.where(kind == "a", 1500, 0), 600).round()
    return pd.DataFrame({"kind": kind, "price": price, "rooms": rng.choice([1, 2, -9], 120)})


@pytest.mark.parametrize("backend", ["pyarrow", "numpy_nullable", "polars", "arrow table"])
def test_any_backend_gives_the_same_network(table, backend):
    gappy = table.assign(price=table.price.mask(table.index % 9 == 0))
    if backend == "polars":
        other = pytest.importorskip("polars").from_pandas(gappy)
    elif backend == "arrow table":
        other = pytest.importorskip("pyarrow").table(gappy)
    else:
        other = gappy.convert_dtypes(dtype_backend=backend)
    plain, net = (bn.fit(t, [("kind", "price")], missing=["?", -9]) for t in (gappy, other))
    assert net.summary().equals(plain.summary())
    assert np.allclose(net.log_likelihood(other), plain.log_likelihood(gappy))
    assert net.impute(other).notna().all(axis=None)
    assert np.allclose(net.predict_proba(other, "kind"), plain.predict_proba(gappy, "kind"))
    assert net.predict(other, "kind").tolist() == plain.predict(gappy, "kind").tolist()


def _european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("write", "scale"),
    [
        (lambda x: f"${x:,.0f}", 1),
        (lambda x: f"-£{-x:,.0f}" if x < 0 else f"£{x:,.0f}", 1),
        (lambda x: f"(${-x:,.2f})" if x < 0 else f" ${x:,.2f} ", 1),
        (lambda x: f"{_european(x)}\xa0€", 1),
        (lambda x: f"USD {x:,.2f}", 1),
        (lambda x: f"{x:,.1f}", 1),
        (lambda x: f"{x:.0f} kg", 1),
        (lambda x: f"{x:.0f}%", 0.01),
    ],
)
def test_amounts_are_numbers(table, write, scale):
    clean = table[["price"]] * scale
    shown = table[["price"]].map(write)
    plain, net = bn.fit(clean), bn.fit(shown)
    assert net.query("price").mean() == pytest.approx(plain.query("price").mean())
    assert np.allclose(net.log_likelihood(shown), plain.log_likelihood(clean))


def test_a_few_amounts_stay_categories():
    net = bn.fit(pd.DataFrame({"rate": ["5%", "1,200 €"] * 20}))
    assert set(net.query("rate").index) == {"5%", "1,200 €"}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"${n}" for n in range(40)] + ["€7"], "'€7' in 1 row"),
        ([f"{n}%" for n in range(40)] + ["7"], "'7' in 1 row"),
        ([f"1.{n} €" for n in range(100, 140)], "decimal mark or a thousands mark"),
    ],
)
def test_doubtful_amounts_are_named(cells, message):
    with pytest.raises(DataError, match=message):
        bn.fit(pd.DataFrame({"x": cells}))
