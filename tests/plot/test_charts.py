import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from graphirl import irl, lmdp, plot
from graphirl.errors import DataError, ModelError


@pytest.fixture(scope="module")
def log():
    return lmdp.sample_moves(lmdp.solve(lmdp.grid_world(3)), 20)


def heights(ax):
    return [list(line.get_ydata()) for line in ax.lines]


def test_convergence_shows_every_start_and_the_hyperparameters(log):
    fit = irl.fit(log, method="vb", restarts=3, tol=1e-4)
    objective, hyperparameters = plot.convergence(fit).axes
    runs = [*fit.histories, fit.history]
    assert heights(objective) == [run["free_energy"].tolist() for run in runs]
    assert heights(hyperparameters) == [fit.history[name].tolist() for name in ("alpha", "beta")]
    ax = plt.figure().add_subplot()
    assert plot.convergence(fit, ax=ax).axes == [ax]
    assert heights(ax) == heights(objective)


def test_convergence_says_when_a_fit_stopped_early_or_never_iterated(log):
    with pytest.warns(UserWarning, match="without converging"):
        stopped = irl.fit(log, method="dvijotham", max_iter=1)
    (ax,) = plot.convergence(stopped).axes
    assert "stopped before converging" in ax.get_title()
    (ax,) = plot.convergence(irl.fit(log, method="uniform")).axes
    assert "no iterations" in ax.texts[0].get_text()


def test_comparison_keeps_the_order_and_shows_infinite_and_unconverged_rows():
    columns = {"test_loss": [1.25, np.inf], "train_loss": [1.0, 0.5], "converged": [True, False]}
    figure = plot.comparison(pd.DataFrame(columns, index=["good", "rash"]))
    figure.canvas.draw()
    (ax,) = figure.axes
    assert ax.yaxis_inverted()
    assert [name.get_text() for name in ax.get_yticklabels()] == ["good", "rash\n(not converged)"]
    assert [text.get_text() for text in ax.texts] == ["1.250", "inf"]
    assert [list(line.get_xdata()) for line in ax.lines] == [[1.25, np.inf], [1.0, 0.5]]


def test_wrong_inputs_are_refused():
    with pytest.raises(ModelError, match="not a Solution"):
        plot.convergence(lmdp.solve(lmdp.grid_world(2)))
    with pytest.raises(DataError, match="test_loss"):
        plot.comparison(pd.DataFrame({"loss": [1.0]}))
