"""A distribution for each combination of its parents' states, cells or hats."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from graphirl.errors import DataError, ModelError, offenders, plain
from graphirl.motbf._axes import Axis, read_axis
from graphirl.motbf._bases.basis import Basis
from graphirl.motbf._bases.splines import ParentBasis
from graphirl.motbf._density import Density
from graphirl.motbf._marginals import Marginal
from graphirl.motbf._potentials.factor import Factor, Points
from graphirl.motbf._potentials.potential import Potential, product_of, row_blocks

Given = Mapping[Hashable, Basis | Iterable[Hashable]]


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
        self._head, self._given = read_axis(None, head), read_given(given)
        array = np.array(coefficients, dtype=float)
        shape = tuple(axis.size for axis in [*self._given.values(), self._head])
        if array.shape != shape:
            raise ModelError(f"the coefficients must have shape {shape}, not {array.shape}")
        rows = self._head.normalised(array.reshape(-1, shape[-1]), self._describe_row)
        self._coefficients = rows.reshape(shape)
        self._coefficients.flags.writeable = False

    @property
    def head(self) -> pd.Index | Basis:
        """The basis, or the states."""
        return self._head.public

    @property
    def given(self) -> dict[Hashable, pd.Index | Basis]:
        """The states, cells or hats of each parent."""
        return {parent: axis.public for parent, axis in self._given.items()}

    @property
    def coefficients(self) -> np.ndarray:
        """The normalised coefficients, with an axis for each parent and the head last."""
        return self._coefficients

    def __call__(self, parents: Mapping[Hashable, Any]) -> Density | pd.Series:
        """Return the density, or the probabilities by state, at one value of each parent."""
        if absent := [parent for parent in self._given if parent not in parents]:
            raise DataError(f"no value was given for {offenders(absent)}")
        points = {p: axis.encode(p, [parents[p]]) for p, axis in self._given.items()}
        return self._head.marginal(Table(self).at(points).rows.copy()).labelled(None)

    def to_potential(self, variable: Hashable) -> Potential:
        """Return it as a potential, with this name for the head."""
        if variable in self._given:
            raise ModelError(f"{variable!r} cannot be its own parent")
        return product_of([Table(self).factor(variable)])

    def _describe_row(self, row: int) -> str:
        places = np.unravel_index(row, tuple(axis.size for axis in self._given.values()))
        pairs = zip(self._given.items(), places, strict=True)
        return describe_parents({p: axis.decode(axis.points[n]) for (p, axis), n in pairs})

    def _to_state_(self) -> dict[str, Any]:
        return {"head": self.head, "coefficients": self.coefficients, "given": self.given}

    @classmethod
    def _from_state_(cls, state: Mapping[str, Any]) -> Self:
        return cls(**state)

    def __repr__(self) -> str:
        return f"<Conditional: {self._head}, given ({offenders(list(self._given))})>"


class Table:
    """A conditional as the package uses it: with axes, and asked in encoded values."""

    def __init__(self, conditional: Conditional) -> None:
        self.conditional, self.coefficients = conditional, conditional.coefficients
        self.head, self.given = conditional._head, conditional._given

    def factor(self, variable: Hashable) -> Factor:
        axes = (*self.given.values(), self.head)
        return Factor(self.coefficients[None], (*self.given, variable), axes)

    def at(self, parents: Points) -> Marginal:
        """The head's distribution in each row of the parents' values."""
        return self.head.marginal(self.factor(object()).restrict(parents).array)

    def draw(self, parents: Points, levels: np.ndarray) -> np.ndarray:
        """For each row of the parents' values, the head's value at that row's level."""
        if self.head.basis and not any(axis.basis for axis in self.given.values()):
            sizes = self.coefficients.shape[:-1]
            rows = np.ravel_multi_index([parents[p] for p in self.given], sizes) if sizes else 0
            every_row = self.head.marginal(self.coefficients.reshape(-1, self.head.size))
            return every_row.pieces().ppf(levels, rows)
        values = np.empty(len(levels), dtype=self.head.dtype)
        for block in row_blocks(len(levels), 200 * self.head.size):
            values[block] = self.at({p: parents[p][block] for p in self.given}).draw(levels[block])
        return values


def read_given(given: Given | None) -> dict[Hashable, Axis]:
    axes = {parent: read_axis(parent, axis) for parent, axis in (given or {}).items()}
    for parent, axis in axes.items():
        if not isinstance(axis.basis, ParentBasis | None):
            raise ModelError(f"the continuous parent {parent!r} must act through Cells or Hats")
    return axes


def describe_parents(values: Mapping[Hashable, Any]) -> str:
    """Word a place in a table for a message, with a leading space; nothing if it has no parents."""
    parts = [
        f"{parent}={value:.6g}" if isinstance(value, float) else f"{parent}={plain(value)!r}"
        for parent, value in values.items()
    ]
    return f" at {', '.join(parts)}" if parts else ""
