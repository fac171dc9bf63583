"""Likelihood weighting, for networks that are too tangled for exact inference."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from graphirl.bn._evidence import Evidence
from graphirl.bn._sampling import decoded
from graphirl.errors import DataError
from graphirl.motbf import Basis, Conditional
from graphirl.motbf.internal import (
    Piecewise,
    Points,
    Window,
    check_variables,
    frame_size,
    gauss_nodes,
    quantiles_by_row,
    refinement,
    row_blocks,
)
from graphirl.notebook import html_view


@dataclass(frozen=True, eq=False, repr=False)
class WeightedSamples:
    """Draws that stand for a posterior through their weights.

    Standard errors can be trusted only if `effective_size` is at least in the hundreds.
    """

    _tables: Mapping[Hashable, Conditional]
    _values: Mapping[Hashable, np.ndarray]
    _log_weights: np.ndarray

    @property
    def samples(self) -> pd.DataFrame:
        """A row for each draw."""
        return decoded(self._tables, self._values)

    @property
    def weights(self) -> np.ndarray:
        """The weight of each draw; they sum to one."""
        return softmax(self._log_weights)

    @property
    def effective_size(self) -> float:
        """The number of independent draws that these are worth."""
        return float(1 / (self.weights**2).sum())

    @property
    def log_evidence(self) -> float:
        """An estimate of the log of the probability of the evidence."""
        return float(logsumexp(self._log_weights) - np.log(len(self._log_weights)))

    def estimate(self, variable: Hashable) -> pd.DataFrame:
        """Return `estimate` and `standard_error` for each state, or for the mean and the std."""
        check_variables(self._tables, [variable])
        head, values, weights = self._tables[variable].head, self._values[variable], self.weights
        if isinstance(head, Basis):
            mean = weights @ values
            std = np.sqrt(weights @ (values - mean) ** 2)
            estimates, index = np.array([mean, std]), pd.Index(["mean", "std"])
            influence = np.array([values - mean, ((values - mean) ** 2 - std**2) / (2 * std or 1)])
            variances = influence**2 @ weights**2
        else:
            estimates, index = np.bincount(values, weights, len(head)), head.view()
            squares = np.bincount(values, weights**2, len(head))
            variances = squares * (1 - estimates) ** 2 + (squares.sum() - squares) * estimates**2
        return pd.DataFrame({"estimate": estimates, "standard_error": np.sqrt(variances)}, index)

    def _repr_html_(self) -> str:
        return html_view(self, {"Draws": self.samples})

    def __repr__(self) -> str:
        return (
            f"<WeightedSamples: {len(self._log_weights):,} draws, worth {self.effective_size:,.0f}>"
        )


def likelihood_weighting(
    tables: Mapping[Hashable, Conditional], evidence: Evidence, n: int, rng: np.random.Generator
) -> WeightedSamples:
    values: dict[Hashable, np.ndarray] = {}
    log_weights = np.zeros(n)
    with np.errstate(divide="ignore"):
        for variable, table in tables.items():
            if variable in evidence.points:
                values[variable] = np.full(n, evidence.points[variable])
                if variable not in evidence.forced:
                    log_weights += np.log(table._factor(variable).restrict(values).array.clip(0))
            elif variable in evidence.weights:
                soft, levels = evidence.weights[variable], rng.random(n)
                values[variable], chances = _draw_within(table, values, soft, levels)
                log_weights += np.log(chances)
            else:
                values[variable] = table._quantiles(values, rng.random(n))
    if log_weights.max() == -np.inf:
        raise DataError(
            f"none of {n:,} draws fits the evidence: it is impossible, or n is too small"
        )
    return WeightedSamples(tables, values, log_weights)


def _draw_within(
    table: Conditional, known: Points, soft: Any, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a variable given its parents and its own evidence; also that evidence's chances."""
    head, blocks = table.head, []
    for block in row_blocks(len(levels), 200 * frame_size(head)):
        rows = table._rows({parent: known[parent][block] for parent in table.given})
        blocks.append(
            _in_window(head, rows, soft, levels[block])
            if isinstance(head, Basis)
            else _among_states(rows * soft, levels[block])
        )
    values, chances = zip(*(np.broadcast_arrays(*block) for block in blocks), strict=True)
    return np.concatenate(values), np.concatenate(chances)


def _among_states(rows: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chances = rows.sum(axis=1)
    rows[chances == 0] = 1.0  # such a draw has no weight, but its children still need a value
    return quantiles_by_row(rows / rows.sum(axis=1, keepdims=True), levels), chances


def _in_window(
    basis: Basis, rows: np.ndarray, window: Window, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # Cutting the density down, and not its levels, keeps the digits of a far upper tail.
    low, high = np.clip([window.low, window.high], *basis.domain)
    breaks = refinement(low, high, basis.breaks)
    nodes, weights = gauss_nodes(breaks, basis.degree + 1)
    heights = (rows @ basis(nodes.ravel()).T).clip(0)
    chances = heights @ weights.ravel()
    heights[chances == 0] = 1.0
    heights /= (heights @ weights.ravel())[:, None]
    pieces = Piecewise(breaks, heights.reshape(-1, *nodes.shape))
    return pieces.ppf(levels, np.arange(len(rows)) if len(rows) > 1 else 0), chances
