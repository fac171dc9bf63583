"""Likelihood weighting, for networks that are too tangled for exact inference."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._infer.sampling import decoded
from graphirl.errors import DataError
from graphirl.motbf.internal import Axis, Points, Table, check_variables, row_blocks
from graphirl.notebook import html_view


@dataclass(frozen=True, eq=False, repr=False)
class WeightedSamples:
    """Draws that stand for a posterior through their weights.

    Standard errors can be trusted only if `effective_size` is at least in the hundreds.
    """

    _axes: Mapping[Hashable, Axis]
    _values: Mapping[Hashable, np.ndarray]
    _log_weights: np.ndarray

    @property
    def samples(self) -> pd.DataFrame:
        """A row for each draw."""
        return decoded(self._axes, self._values)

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
        check_variables(self._axes, [variable])
        head, values, weights = self._axes[variable], self._values[variable], self.weights
        if head.basis:
            mean = weights @ values
            std = np.sqrt(weights @ (values - mean) ** 2)
            estimates, index = np.array([mean, std]), pd.Index(["mean", "std"])
            influence = np.array([values - mean, ((values - mean) ** 2 - std**2) / (2 * std or 1)])
            variances = influence**2 @ weights**2
        else:
            estimates, index = np.bincount(values, weights, head.size), head.states.view()
            squares = np.bincount(values, weights**2, head.size)
            variances = squares * (1 - estimates) ** 2 + (squares.sum() - squares) * estimates**2
        return pd.DataFrame({"estimate": estimates, "standard_error": np.sqrt(variances)}, index)

    def _repr_html_(self) -> str:
        return html_view(self, {"Draws": self.samples})

    def __repr__(self) -> str:
        return (
            f"<WeightedSamples: {len(self._log_weights):,} draws, worth {self.effective_size:,.0f}>"
        )


def likelihood_weighting(
    tables: Mapping[Hashable, Table], evidence: Evidence, n: int, rng: np.random.Generator
) -> WeightedSamples:
    values: dict[Hashable, np.ndarray] = {}
    log_weights = np.zeros(n)
    with np.errstate(divide="ignore"):
        for variable, table in tables.items():
            if variable in evidence.points:
                values[variable] = np.full(n, evidence.points[variable])
                if variable not in evidence.forced:
                    log_weights += np.log(table.factor(variable).restrict(values).array.clip(0))
            elif variable in evidence.weights:
                soft, levels = evidence.weights[variable], rng.random(n)
                values[variable], chances = _draw_within(table, values, soft, levels)
                log_weights += np.log(chances)
            else:
                values[variable] = table.draw(values, rng.random(n))
    return weighted({v: table.head for v, table in tables.items()}, values, log_weights)


def weighted(
    axes: Mapping[Hashable, Axis], values: Mapping[Hashable, np.ndarray], log_weights: np.ndarray
) -> WeightedSamples:
    n = len(log_weights)
    if log_weights.max() == -np.inf:
        raise DataError(
            f"none of {n:,} draws fits the evidence: it is impossible, or n is too small"
        )
    return WeightedSamples(axes, {variable: values[variable] for variable in axes}, log_weights)


def _draw_within(
    table: Table, known: Points, soft: Any, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a variable given its parents and its own evidence; also that evidence's chances."""
    blocks = [
        table.at({p: known[p][block] for p in table.given}).draw_within(soft, levels[block])
        for block in row_blocks(len(levels), 200 * table.head.size)
    ]
    values, chances = zip(*(np.broadcast_arrays(*block) for block in blocks), strict=True)
    return np.concatenate(values), np.concatenate(chances)
