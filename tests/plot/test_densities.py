import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from graphirl import bn, plot
from graphirl.errors import DataError, ModelError


@pytest.fixture(scope="module")
def learned():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.repeat([r"$\bad$", "_b"], 1000)})
    table["x"] = rng.normal(np.repeat([0, 3], 1000))
    table["wealth"] = rng.lognormal(8, 2, 2000)
    table["gain"] = np.where(np.arange(2000) % 10, 0, rng.uniform(100, 900, 2000).round())
    table.loc[:2, "x"] = np.nan
    return bn.fit(table, [("g", "x")]), table


def test_each_group_gets_its_own_density(learned):
    figure = plot.densities(*learned, by="g")
    figure.canvas.draw()
    assert [ax.get_title() for ax in figure.axes] == ["x", "wealth", "gain"]
    assert figure.axes[0].get_xlabel() == "3 rows not shown"
    for line, mean in zip(figure.axes[0].lines, (0, 3), strict=True):
        assert line.get_ydata() == pytest.approx(stats.norm.pdf(line.get_xdata(), mean), abs=0.06)
    assert figure.legends[0].get_texts()[-1].get_text() == "g = _b"


def test_a_heavy_tail_keeps_its_area_on_a_bent_axis(learned):
    [ax] = plot.densities(*learned, "wealth").axes
    assert ax.get_xscale() == "asinh"
    bend, (x, y) = ax.xaxis.get_transform().transform, ax.lines[0].get_data()
    heights, edges, _ = ax.patches[0].get_data()
    assert np.trapezoid(y, bend(x)) == pytest.approx(1, abs=0.02)
    assert heights @ np.diff(bend(edges)) == pytest.approx(1)


def test_a_spike_is_stated_and_the_rest_is_drawn(learned):
    ax = plt.subplot()
    plot.densities(*learned, ["gain"], ax=ax)
    assert ax.texts[0].get_text().startswith("at 0: 90.0% of rows")
    assert np.median(ax.lines[0].get_ydata()) == pytest.approx(0.1 / 800, rel=0.2)


def test_a_posterior_states_a_spike_too(learned):
    ax = plt.subplot()
    plot.posteriors(learned[0], {"gain": bn.Interval(high=500)}, ["gain"], ax=ax)
    assert ax.texts[0].get_text().startswith("at 0: 90.0% → 94.")  # 0.9 of 0.95
    assert ax.get_ylim()[1] < 10 * 0.1 / 800


def test_states_and_single_rows(learned):
    net, table = learned
    figure = plot.densities(net, table[:1])
    figure.canvas.draw()
    assert [bar.get_width() for bar in figure.axes[0].patches] == [1, 0]


def test_bad_requests(learned):
    net, table = learned
    with pytest.raises(DataError, match="discrete variable"):
        plot.densities(net, table, by="x")
    with pytest.raises(DataError, match="no column 'x'"):
        plot.densities(net, table[["g"]], "x")
    with pytest.raises(ModelError, match="one variable"):
        plot.densities(net, table, ax=plt.subplot())
