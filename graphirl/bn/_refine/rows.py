"""Whole-table prediction where some variable has no table: a checked query for each row."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from graphirl.bn._infer.batch import Batch
from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._refine.answers import RTOL, Answers
from graphirl.errors import DataError
from graphirl.motbf.internal import Probabilities
from graphirl.progress import counting


class RowByRow(Batch):
    def __init__(self, answers: Answers, *arguments: Any) -> None:
        super().__init__(answers.engine, *arguments)
        self._answers = answers

    @counting("scoring row by row")
    def log_likelihood(self) -> np.ndarray:
        distinct, twins = self._distinct(np.arange(len(self._index)))
        found = np.empty(len(twins))
        found[distinct] = [self._answers.log_evidence(self._row(row), RTOL) for row in distinct]
        return found[twins]

    @counting("predicting row by row")
    def posteriors(
        self,
        variable: Hashable,
        read: Callable[[Any], np.ndarray],
        width: int,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        distinct, twins = self._distinct(np.arange(len(self._index)) if rows is None else rows)
        found, states = np.empty((len(self._index), width)), self._axes[variable].states
        for row in distinct:
            try:
                posterior = self._answers.marginals(self._row(row), [variable], RTOL)[variable]
            except DataError as error:
                raise DataError(f"row {self._index[row]!r}: {error}") from None
            found[row] = np.ravel(
                read(
                    _OneRow(posterior)
                    if states is None
                    else Probabilities(states, posterior.to_numpy()[None])
                )
            )
        return found[twins]

    def gap_guesses(self) -> dict[Hashable, Any]:
        gaps = {variable: np.flatnonzero(np.isnan(cells)) for variable, cells in self.cells.items()}
        return {v: self.best_guesses(v, rows) for v, rows in gaps.items() if len(rows)}

    def _row(self, row: int) -> Evidence:
        seen = {v: cells[row] for v, cells in self.cells.items() if not np.isnan(cells[row])}
        return Evidence({v: float(x) if self._axes[v].basis else int(x) for v, x in seen.items()})


class _OneRow:
    """A posterior density, with the methods of `Densities` that prediction uses."""

    def __init__(self, posterior: Any) -> None:
        self.best_guesses, self.quantiles = posterior.mean, posterior.ppf
