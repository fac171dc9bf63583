"""How far each variable could move an answer, or how far each finding did."""

from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphirl.errors import DataError, check_whole
from graphirl.plot._figure import ACCENT, FAINT, INK, MUTED, figure_of, literal, shorten

_LOWER, _HIGHER = ACCENT, "#c8622b"
_WIDE_RATIO = 50  # of the highest probability to the answer, past which the axis is logarithmic
_LOWEST = 1e-4  # of the answer: where such an axis stops


def tornado(table: pd.DataFrame, *, top: int = 15, ax: Axes | None = None) -> Figure:
    """Draw a bar for each variable, around the answer as it stands.

    Parameters
    ----------
    table : DataFrame
        From `HybridNetwork.sensitivity`: a bar spans the answers that observing its variable could
        give. Or from `impact`: an arrow leads from the answer without its finding.
    top : int
        The number of rows to draw, from the first.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Figure
    """
    columns = set(table.columns) if isinstance(table, pd.DataFrame) else set()
    is_impact = {"finding", "without", "change"} <= columns
    is_ranking = {"share", "low", "high", "low_at", "high_at"} <= columns
    if not (is_impact or is_ranking) or not {"target", "answer"} <= table.attrs.keys():
        raise DataError("expected a table from net.sensitivity or net.impact, with its attrs")
    if table.empty:
        raise DataError("the table has no variables to draw")
    shown, answer = table.head(check_whole("top", top)), table.attrs["answer"]
    if ax is None:
        ax = plt.figure(figsize=(7.6, 1.4 + 0.38 * len(shown)), layout="constrained").add_subplot()
    ends = shown[["without", "without"] if is_impact else ["low", "high"]].to_numpy(float)
    label = table.attrs["target"]
    is_chance = label.startswith("P(")
    highest, lowest = np.nanmax(ends, initial=answer), np.nanmin(ends, initial=answer)
    if is_chance and answer > 0 and highest > _WIDE_RATIO * answer:
        ax.set_xscale("log")
        ends = ends.clip(max(np.min(ends, where=ends > 0, initial=answer) / 2, _LOWEST * answer))
    if is_impact:
        _draw_findings(ax, shown, ends[:, 0], answer)
    else:
        _draw_ranges(ax, shown, ends, answer)
    ax.axvline(answer, color=INK, linewidth=1)
    ax.use_sticky_edges = False
    ax.margins(x=0.05 if is_impact else 0.2)
    ax.autoscale_view()
    if is_chance and highest > lowest:  # the margins hold labels, and no probabilities
        low, high = ax.get_xlim()
        ax.set_xticks([x for x in ax.get_xticks() if max(low, 0) <= x <= min(high, 1 + 1e-9)])
    ax.set_xlabel(fill(f"{label}, now {answer:.4g}", 70), **literal())
    if len(shown) < len(table):
        ax.set_title(f"the first {len(shown)} of {len(table)}", fontsize="small", color=MUTED)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color=FAINT, linewidth=0.5)
    ax.set_axisbelow(True)
    return figure_of(ax)


def _draw_ranges(ax: Axes, table: pd.DataFrame, ends: np.ndarray, answer: float) -> None:
    rows, style = np.arange(len(table)), {"fontsize": "small", "color": MUTED, **literal()}
    ax.barh(rows, answer - ends[:, 0], 0.6, ends[:, 0], color=_LOWER)
    ax.barh(rows, ends[:, 1] - answer, 0.6, answer, color=_HIGHER)
    for row, values in enumerate(zip(table["low_at"], table["high_at"], strict=True)):
        for value, x, gap, side in zip(values, ends[row], (-4, 4), ("right", "left"), strict=True):
            if ends[row, 1] - ends[row, 0] > 1e-9 * abs(answer):
                text = _value(value)
                ax.annotate(
                    text,
                    (x, row),
                    (gap, 0),
                    textcoords="offset points",
                    ha=side,
                    va="center",
                    **style,
                )
    ax.set_yticks(rows, list(map(shorten, table.index)), **literal())
    _beside(ax, "share", [f"{share:.1%}" for share in table["share"]])


def _draw_findings(ax: Axes, table: pd.DataFrame, starts: np.ndarray, answer: float) -> None:
    rows = np.arange(len(table))
    places = ax.xaxis.get_transform().transform(np.append(starts, answer)[:, None]).ravel()
    for row, start in zip(rows, starts, strict=True):
        colour = _HIGHER if answer > start else _LOWER
        arrow = {"arrowstyle": "-|>", "color": colour, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
        if abs(places[row] - places[-1]) > 0.02 * np.ptp(places):
            ax.annotate("", (answer, row), (start, row), arrowprops=arrow)
        ax.plot(start, row, "o", color=colour, markerfacecolor="white", zorder=4)
    ax.set_yticks(rows, list(map(shorten, table["finding"])), **literal())
    _beside(ax, "change", [f"{change:+z.3g}" for change in table["change"]])


def _beside(ax: Axes, heading: str, figures: list[str]) -> None:
    ax.text(1.02, 1, heading, va="bottom", color=MUTED, fontsize="small", transform=ax.transAxes)
    for row, figure in enumerate(figures):
        ax.text(1.02, row, figure, va="center", color=INK, transform=ax.get_yaxis_transform())


def _value(value: Any) -> str:
    if isinstance(value, pd.Interval):
        if value.left == -np.inf:
            return f"≤ {value.right:.12g}"
        return (
            f"> {value.left:.12g}"
            if value.right == np.inf
            else f"{value.left:.12g} to {value.right:.12g}"
        )
    return f"{value:.12g}" if isinstance(value, float) else shorten(value)
