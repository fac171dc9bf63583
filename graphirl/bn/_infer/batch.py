"""Exact inference for every row of a table, batched over rows that miss the same cells."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from graphirl.bn._cells import (
    describe_cells,
    is_missing,
    real_numbers,
    state_numbers,
)
from graphirl.bn._infer.engine import Engine
from graphirl.bn._infer.evidence import Evidence
from graphirl.errors import DataError, offenders
from graphirl.motbf.internal import Axis, Domain, Outcome, row_blocks

_ADVICE = "Pass skip_unknown=True to treat such cells as missing"


class Batch:
    """A table's cells, as state numbers and reals with NaN for missing, ready to be queried."""

    def __init__(
        self,
        engine: Engine,
        axes: Mapping[Hashable, Axis],
        frame: pd.DataFrame,
        marks: Collection[Hashable],
        skip_unknown: bool,
        ignored: Collection[Hashable] = (),
        limits: Mapping[Hashable, Domain] | None = None,
    ) -> None:
        """`limits` replace the domains of the axes."""
        _check_names(axes, frame.columns.tolist())
        self._engine, self._axes, self._index = engine, axes, frame.index
        self.cells = {
            variable: _encode(
                frame[variable], axis, (limits or {}).get(variable), marks, skip_unknown
            )
            for variable, axis in axes.items()
            if variable in frame.columns and variable not in ignored
        }

    def log_likelihood(self) -> np.ndarray:
        found = np.empty(len(self._index))
        distinct, twins = self._distinct(np.arange(len(found)))
        for rows, outcome in self._outcomes(distinct, []):
            found[rows] = outcome.log_total
        return found[twins]

    def posteriors(
        self,
        variable: Hashable,
        read: Callable[[Any], np.ndarray],
        width: int,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """Reduce each row's posterior, a `Marginal`, to `width` numbers."""
        chosen = np.arange(len(self._index)) if rows is None else rows
        found = np.empty((len(self._index), width))
        distinct, twins = self._distinct(chosen)
        for block, outcome in self._outcomes(distinct, [variable]):
            if not outcome.marginals:
                impossible = block[np.broadcast_to(outcome.result <= 0, len(block))]
                wrong = self._index[chosen[np.isin(twins, impossible)]]
                raise DataError(f"the network finds these rows impossible: {offenders(wrong)}")
            found[block] = read(outcome.marginals[variable]).reshape(-1, width)
        return found[twins]

    def best_guesses(self, variable: Hashable, rows: np.ndarray | None = None) -> Any:
        """The posterior mean, or the most probable state."""
        head = self._axes[variable]
        guesses = self.posteriors(variable, lambda found: found.best_guesses(), 1, rows)
        return head.decode(guesses[:, 0].astype(head.dtype))

    def _distinct(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that repeat no earlier one; and for every row, its twin among those."""
        kinds = np.zeros(len(rows), dtype=np.int64)
        for cells in self.cells.values():
            codes, values = pd.factorize(cells[rows], use_na_sentinel=False)
            kinds, found = pd.factorize(kinds * len(values) + codes)
            if len(found) == len(rows):
                return rows, rows
        distinct = rows[np.unique(kinds, return_index=True)[1]]
        return distinct, distinct[kinds]

    def _outcomes(
        self, rows: np.ndarray, wanted: list[Hashable]
    ) -> Iterator[tuple[np.ndarray, Outcome]]:
        engine, variables = self._engine, list(self.cells)
        is_seen = np.array([~np.isnan(cells[rows]) for cells in self.cells.values()], dtype=bool)
        is_seen = is_seen.reshape(len(variables), len(rows))
        order = np.lexsort([*np.packbits(is_seen, axis=0), np.zeros(len(rows))])
        changes = np.flatnonzero(np.diff(is_seen[:, order], axis=1).any(axis=0)) + 1
        for members in np.split(order, changes) if len(rows) else []:
            seen = [variables[n] for n in np.flatnonzero(is_seen[:, members[0]])]
            schedule = engine.elimination(Evidence(dict.fromkeys(seen)), wanted, local=bool(wanted))
            # Restricting a table gathers a few slices of it for each row.
            for block in row_blocks(len(members), 4 * schedule.memory):
                picked = rows[members[block]]
                yield (
                    picked,
                    engine.run(schedule, Evidence({v: self._points(v, picked) for v in seen})),
                )

    def _points(self, variable: Hashable, rows: np.ndarray) -> np.ndarray:
        return self.cells[variable][rows].astype(self._axes[variable].dtype)


def filled(column: pd.Series, rows: np.ndarray, guesses: Any) -> pd.Series:
    """Put guesses in some rows of a column, changing its type only if they do not fit it."""
    cells = column.to_numpy(dtype=object, copy=True)
    cells[rows] = np.asarray(guesses, dtype=object)
    result = pd.Series(cells, column.index, name=column.name)
    if isinstance(guesses, np.ndarray):
        return result.astype(float)
    is_plain = not isinstance(column.dtype, pd.CategoricalDtype) and column.notna().any()
    if is_plain or result.isin(getattr(column.dtype, "categories", [])).all():
        return result.astype(column.dtype)
    return result.infer_objects()


def _check_names(variables: Collection[Hashable], columns: list[Hashable]) -> None:
    """A variable with no column counts as missing, so make sure that it is not just misspelt."""
    spare = {str(column).strip().lower(): column for column in columns if column not in variables}
    for variable in (variable for variable in variables if variable not in columns):
        if (spelling := str(variable).strip().lower()) in spare:
            raise DataError(
                f"rename the column {spare[spelling]!r} to {variable!r}, as the network has it"
            )
    if columns and len(spare) == len(columns):
        raise DataError(
            f"no column is a variable of the network, which has {offenders(list(variables))}"
        )


def _encode(
    column: pd.Series,
    head: Axis,
    limits: Domain | None,
    marks: Collection[Hashable],
    skip_unknown: bool,
) -> np.ndarray:
    absent = is_missing(column, marks)
    if head.basis:
        cells = real_numbers(column)
        if (wrong := np.isnan(cells) & ~absent).any():
            raise DataError(f"{describe_cells(column, wrong)}, where it needs numbers")
        low, high = limits or head.basis.domain
        strange = ~absent & ((cells < low) | (cells > high))
        why = f"outside its domain [{low:.6g}, {high:.6g}], which domains= in bn.fit widens"
    else:
        cells = state_numbers(column, head.states)
        strange, why = (
            np.isnan(cells) & ~absent,
            f"which is not among its states {offenders(head.states)}",
        )
    if strange.any() and not skip_unknown:
        raise DataError(f"{describe_cells(column, strange)}, {why}. {_ADVICE}")
    return np.where(absent | strange, np.nan, cells)
