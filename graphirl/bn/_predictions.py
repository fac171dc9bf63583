"""The methods of a network that answer for every row of a table."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from graphirl.bn._cells import check_table
from graphirl.bn._infer.batch import Batch, filled
from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._model import Model
from graphirl.bn._refine.rows import RowByRow
from graphirl.errors import DataError
from graphirl.motbf.internal import Axis, check_levels, check_variables


class Predictions:
    """They use the tables as they are, unchecked, wherever there are tables."""

    _model: Model
    _missing: tuple[Any, ...] = ()  # the values that mark a missing cell in a table

    def log_likelihood(self, frame: pd.DataFrame, *, skip_unknown: bool = False) -> pd.Series:
        """Return the log of the probability or density of each row, with missing cells summed out.

        Parameters
        ----------
        frame
            A table with columns named after variables. Other columns are ignored, and a variable
            with no column is missing throughout.
        skip_unknown
            Treat an unseen state, or a value outside its domain, as missing and not as an error.
        """
        frame = check_table(frame)
        scores = self._batch(frame, skip_unknown, (), is_scored=True).log_likelihood()
        return pd.Series(scores, frame.index, name="log_likelihood")

    def predict(
        self, frame: pd.DataFrame, variable: Hashable, *, skip_unknown: bool = False
    ) -> pd.Series:
        """Return a variable's most probable state, or its posterior mean, for each row.

        Its own column, if there is one, is ignored. See `log_likelihood` for the rest.
        """
        frame = check_table(frame)
        guesses = batch_of(self, frame, skip_unknown, [variable]).best_guesses(variable)
        return pd.Series(guesses, frame.index, name=variable)

    def predict_proba(
        self, frame: pd.DataFrame, variable: Hashable, *, skip_unknown: bool = False
    ) -> pd.DataFrame:
        """Return a discrete variable's posterior, rows × states. See `predict`."""
        if (states := axis_of(self, variable).states) is None:
            raise DataError(f"{variable!r} is continuous; use predict or predict_quantiles")
        frame = check_table(frame)
        batch = batch_of(self, frame, skip_unknown, [variable])
        return pd.DataFrame(
            batch.posteriors(variable, lambda found: found.rows, len(states)),
            frame.index,
            states.view(),
        )

    def predict_quantiles(
        self,
        frame: pd.DataFrame,
        variable: Hashable,
        levels: ArrayLike = (0.05, 0.5, 0.95),
        *,
        skip_unknown: bool = False,
    ) -> pd.DataFrame:
        """Return a continuous variable's posterior quantiles, rows × levels. See `predict`."""
        if not axis_of(self, variable).basis:
            raise DataError(f"{variable!r} is discrete; use predict or predict_proba")
        chances = check_levels(levels).ravel()
        frame = check_table(frame)
        batch = batch_of(self, frame, skip_unknown, [variable])
        found = batch.posteriors(
            variable, lambda densities: densities.quantiles(chances), len(chances)
        )
        return pd.DataFrame(found, frame.index, chances)

    def impute(self, frame: pd.DataFrame, *, skip_unknown: bool = False) -> pd.DataFrame:
        """Return a copy of a table with each missing cell predicted from the rest of its row."""
        frame = check_table(frame)
        batch, result = batch_of(self, frame, skip_unknown), frame.copy()
        for variable, guesses in batch.gap_guesses().items():
            rows = np.flatnonzero(np.isnan(batch.cells[variable]))
            result[variable] = filled(frame[variable], rows, guesses)
        return result

    def _batch(
        self, frame: pd.DataFrame, skip_unknown: bool, ignored: Sequence[Hashable], is_scored: bool
    ) -> Batch:
        frame, model = check_table(frame), self._model
        check_variables(model.axes, ignored)
        named = [*ignored, *(column for column in frame.columns if column in model.axes)]
        if not model.has_tables(named):
            return RowByRow(
                model.answers, model.axes, frame, self._missing, skip_unknown, ignored, model.limits
            )
        engine = model.tables_for(named)
        if model.has_coarse_tables:
            model.warn_of_coarse_tables(engine.ancestors(named, Evidence()))
        axes = model.axes | {variable: table.head for variable, table in engine.tables.items()}
        return Batch(engine, axes, frame, self._missing, skip_unknown, ignored)


def axis_of(net: Predictions, variable: Hashable) -> Axis:
    check_variables(net._model.axes, [variable])
    return net._model.axes[variable]


def batch_of(
    net: Predictions, frame: pd.DataFrame, skip_unknown: bool, ignored: Sequence[Hashable] = ()
) -> Batch:
    return net._batch(frame, skip_unknown, ignored, is_scored=False)
