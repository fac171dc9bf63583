"""A distribution for each combination of its parents' states, cells or hats."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from graphirl.errors import DataError, ModelError, counted, offenders, plain
from graphirl.motbf._basis import Basis
from graphirl.motbf._density import Density, divided, normalised_rows
from graphirl.motbf._factor import Factor, Frame, Points, encode, frame_size, read_frame
from graphirl.motbf._local import ParentBasis
from graphirl.motbf._piecewise import Piecewise
from graphirl.motbf._potential import Potential, labelled, row_blocks

Given = Mapping[Hashable, Basis | Iterable[Hashable]]

_SUM_TOLERANCE = 1e-4  # published tables are rounded


class Conditional:
    """A conditional MoTBF density f(x | parents) = Σ a[parents, s] ψ_s(x), or a probability table.

    Parameters
    ----------
    head
        The basis of a continuous variable, or the states of a discrete one.
    coefficients
        An array with an axis for each parent and a last one for the head. Densities are scaled
        to integrate to one; probabilities have to sum to one already.
    given
        For each parent, in the order of the axes: its states, or the `Cells` or `Hats` through
        which it acts if it is continuous.

    Examples
    --------
    >>> from graphirl.motbf import Hats
    >>> wet = Conditional(["no", "yes"], [[0.9, 0.1], [0.3, 0.7]], given={"rain": Hats([0, 10])})
    >>> wet({"rain": 5}).round(2).to_dict()
    {'no': 0.6, 'yes': 0.4}
    """

    def __init__(
        self, head: Basis | Iterable[Hashable], coefficients: ArrayLike, given: Given | None = None
    ) -> None:
        self._head, self._given = read_frame(None, head), read_given(given)
        array = np.array(coefficients, dtype=float)
        shape = tuple(map(frame_size, [*self._given.values(), self._head]))
        if array.shape != shape:
            raise ModelError(f"the coefficients must have shape {shape}, not {array.shape}")
        rows = array.reshape(-1, shape[-1])
        if isinstance(self._head, Basis):
            rows = normalised_rows(self._head, rows, self._describe_row)
        else:
            rows = self._probabilities(rows)
        self._coefficients = rows.reshape(shape)
        self._coefficients.flags.writeable = False

    @property
    def head(self) -> Frame:
        """The basis, or the states."""
        return self._head

    @property
    def given(self) -> dict[Hashable, Frame]:
        """The states, cells or hats of each parent."""
        return dict(self._given)

    @property
    def coefficients(self) -> np.ndarray:
        """The normalised coefficients, with an axis for each parent and the head last."""
        return self._coefficients

    def __call__(self, parents: Mapping[Hashable, Any]) -> Density | pd.Series:
        """Return the density, or the probabilities by state, at one value of each parent."""
        if absent := [parent for parent in self._given if parent not in parents]:
            raise DataError(f"no value was given for {offenders(absent)}")
        points = {p: encode(p, frame, [parents[p]]) for p, frame in self._given.items()}
        row = self._rows(points).copy()
        return labelled(None, self.head, (self.head, row) if isinstance(self.head, Basis) else row)

    def to_potential(self, variable: Hashable) -> Potential:
        """Return it as a potential, with this name for the head."""
        if variable in self._given:
            raise ModelError(f"{variable!r} cannot be its own parent")
        return Potential._of([self._factor(variable)])

    @cached_property
    def _states(self) -> list[Hashable]:
        """A discrete head as a list, which is much quicker to search than an index."""
        return [] if isinstance(self.head, Basis) else self.head.tolist()

    def _factor(self, variable: Hashable) -> Factor:
        frames = (*self._given.values(), self.head)
        return Factor(self.coefficients[None], (*self._given, variable), frames)

    def _rows(self, parents: Points) -> np.ndarray:
        """The (row, head) coefficients at encoded values of the parents."""
        return self._factor(object()).restrict(parents).array

    def _quantiles(self, parents: Points, levels: np.ndarray) -> np.ndarray:
        """For each row of encoded parents, the head's encoded value at that row's level."""
        values = np.empty(len(levels), dtype=float if isinstance(self.head, Basis) else np.intp)
        if isinstance(self.head, Basis) and all(map(_is_states, self._given.values())):
            sizes = self.coefficients.shape[:-1]
            rows = np.ravel_multi_index([parents[p] for p in self._given], sizes) if sizes else 0
            every_row = self.coefficients.reshape(-1, self.head.size)
            return Piecewise(self.head.breaks, self.head._at_nodes(every_row)).ppf(levels, rows)
        for block in row_blocks(len(levels), 200 * frame_size(self.head)):
            chosen = self._rows({parent: parents[parent][block] for parent in self._given})
            marginal = (self.head, chosen) if isinstance(self.head, Basis) else chosen
            values[block] = quantiles_by_row(marginal, levels[block])
        return values

    def _probabilities(self, rows: np.ndarray) -> np.ndarray:
        totals = rows.sum(axis=1)
        is_valid = (rows >= -1e-12).all(axis=1) & (np.abs(totals - 1) <= _SUM_TOLERANCE)
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise ModelError(
                "probabilities must sum to one and not be negative; "
                f"those{self._describe_row(row)} are "
                f"{offenders(rows[row].round(6))}, with sum {totals[row]:.6g}"
            )
        return divided(np.maximum(rows, 0.0), totals)

    def _describe_row(self, row: int) -> str:
        if not self._given:
            return ""
        places = np.unravel_index(row, tuple(map(frame_size, self._given.values())))
        values = {
            parent: frame._points[place] if isinstance(frame, ParentBasis) else frame[place]
            for (parent, frame), place in zip(self._given.items(), places, strict=True)
        }
        return describe_parents(values)

    def __repr__(self) -> str:
        head = (
            repr(self.head)[1:-1]
            if isinstance(self.head, Basis)
            else counted(len(self.head), "state")
        )
        return f"<Conditional: {head}, given ({offenders(list(self._given))})>"


def read_given(given: Given | None) -> dict[Hashable, Any]:
    frames = {parent: read_frame(parent, frame) for parent, frame in (given or {}).items()}
    for parent, frame in frames.items():
        if not (_is_states(frame) or isinstance(frame, ParentBasis)):
            raise ModelError(f"the continuous parent {parent!r} must act through Cells or Hats")
    return frames


def describe_parents(values: Mapping[Hashable, Any]) -> str:
    """Word a place in a table for a message, with a leading space; nothing if it has no parents."""
    parts = [
        f"{parent}={value:.6g}" if isinstance(value, float) else f"{parent}={plain(value)!r}"
        for parent, value in values.items()
    ]
    return f" at {', '.join(parts)}" if parts else ""


def quantiles_by_row(marginal: Any, levels: np.ndarray) -> np.ndarray:
    """One encoded value for each level, from that row of a circuit's marginal or its only row."""
    if isinstance(marginal, tuple):
        basis, coefficients = marginal
        rows = np.arange(len(levels)) if len(coefficients) > 1 else 0
        return Piecewise(basis.breaks, basis._at_nodes(coefficients)).ppf(levels, rows)
    running = np.cumsum(marginal, axis=1)
    return (running <= np.minimum(levels, 1 - 1e-15)[:, None] * running[:, -1:]).sum(axis=1)


def _is_states(frame: Frame) -> bool:
    return not isinstance(frame, Basis)
