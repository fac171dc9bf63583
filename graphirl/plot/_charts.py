"""How a fit converged, and how methods compare."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from graphirl.errors import DataError, ModelError
from graphirl.irl import Fit
from graphirl.plot._figure import ACCENT, FAINT, INK, MUTED, figure_of, literal, shorten


def convergence(fit: Fit, *, ax: Axes | None = None) -> Figure:
    """Draw the objective of every random start, and the hyperparameters of the start kept.

    Parameters
    ----------
    fit : Fit
        If its method does not iterate, the figure says so.
    ax : Axes, optional
        Where to draw the objective alone. By default a new figure.

    Returns
    -------
    Figure
    """
    if not isinstance(fit, Fit):
        raise ModelError(f"expected the result of irl.fit, not a {type(fit).__name__}")
    history = fit.history
    if ax is None:
        count = 2 if history.shape[1] > 1 and not history.empty else 1
        figure = plt.figure(figsize=(1 + 4.4 * count, 3.8), layout="constrained")
        ax, *others = figure.subplots(1, count, squeeze=False)[0]
        for other in others:
            _draw_hyperparameters(other, history.iloc[:, 1:])
    if history.empty:
        note = f"Method {fit.method!r} has no iterations to show."
        ax.text(0.5, 0.5, note, ha="center", color=MUTED, transform=ax.transAxes)
        ax.set_axis_off()
    else:
        _draw_objective(ax, fit)
    return figure_of(ax)


def _draw_objective(ax: Axes, fit: Fit) -> None:
    if len(fit.histories) > 1:
        starts = [
            ax.plot(run.iloc[:, 0], color="#b9c0ca", lw=4, alpha=0.5)[0] for run in fit.histories
        ]
        starts[0].set_label(f"{len(starts)} random starts")
    ax.plot(fit.history.iloc[:, 0], color=ACCENT, label="start kept", **_line(fit.history))
    if len(fit.histories) > 1:
        ax.legend(frameon=False)
    ax.set_ylabel(_words(fit.history.columns[0]))
    outcome = "converged" if fit.converged else "stopped before converging"
    ax.set_title(f"{fit.method}: {outcome}", fontsize="medium")
    _iteration_axes(ax, max(len(run) for run in (fit.history, *fit.histories)))


def _draw_hyperparameters(ax: Axes, history: pd.DataFrame) -> None:
    for name, column in history.items():
        ax.plot(column, label=f"{_words(name)} → {column.iloc[-1]:.3g}", **_line(history))
    if (history > 0).all(axis=None):
        ax.set_yscale("log")
    ax.legend(frameon=False)
    ax.set_title("hyperparameters", fontsize="medium")
    _iteration_axes(ax, len(history))


def _line(history: pd.DataFrame) -> dict[str, Any]:
    return {"linewidth": 1.8, "marker": "o" if len(history) < 20 else ""}


def _words(name: object) -> str:
    return str(name).replace("_", " ")


def _iteration_axes(ax: Axes, iterations: int) -> None:
    # In a long run, nearly all of the change comes in the first few iterations.
    if iterations > 100:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.autoscale(axis="x", tight=True)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("iteration")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=FAINT, linewidth=0.5)


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw each method's test loss, with its training loss to show overfitting.

    Parameters
    ----------
    table : DataFrame
        As `irl.compare` returns it: a row per method, drawn from the top down, with the column
        ``test_loss`` and optionally ``train_loss`` and ``converged``.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Figure
    """
    if not isinstance(table, pd.DataFrame) or "test_loss" not in table or table.empty:
        raise DataError("expected a table like irl.compare's: a row per method, with test_loss")
    if ax is None:
        ax = plt.figure(figsize=(6.8, 1.3 + 0.4 * len(table)), layout="constrained").add_subplot()
    rows = np.arange(len(table))
    test = table["test_loss"].to_numpy(dtype=float)
    ax.plot(test, rows, "o", color=ACCENT, markersize=8, label="test", zorder=3)
    if "train_loss" in table:
        train = table["train_loss"].to_numpy(dtype=float)
        ax.plot(train, rows, "o", color=MUTED, markerfacecolor="white", label="training")
        ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)
    # Figures stand in a column of their own, where an infinite loss has a place too.
    beside = ax.get_yaxis_transform()
    for row, loss in enumerate(test):
        ax.text(1.02, row, f"{loss:.3f}", va="center", color=INK, transform=beside)
    converged = table.get("converged", [True] * len(table))
    names = [
        shorten(method) + ("" if pd.isna(done) or done else "\n(not converged)")
        for method, done in zip(table.index, converged, strict=True)
    ]
    ax.set_yticks(rows, names, **literal())
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="loss in nats per move (lower is better)")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color=FAINT, linewidth=0.7)
    return figure_of(ax)
