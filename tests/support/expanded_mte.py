"""Classical MTE calculation, in which a product is expanded at once. It uses NumPy alone.

On each hypercube a potential is Σ a exp(k₁x₁ + k₂x₂ + …). All its coefficients are one array, with
a cell axis and a term axis for each variable, so no Python loop runs over hypercubes or terms.
A discrete variable has a unit cell for each state and the one exponent 0: its integral is a sum.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

CONSTANT = np.zeros(1)


class Axis(NamedTuple):
    splits: np.ndarray
    exponents: np.ndarray = CONSTANT

    def cells(self, x):
        return np.searchsorted(self.splits[1:-1], x, side="right")

    def integrals(self):
        """∫ exp(kx) dx as (cell, term)."""
        k, x = self.exponents, self.splits[:, None]
        return np.diff(np.where(k == 0, x, np.exp(k * x) / np.where(k == 0, 1, k)), axis=0)


class Expanded(NamedTuple):
    """`array` has the axes (cell, term) for each variable of `axes` in turn."""

    axes: dict
    array: np.ndarray

    def times(self, other):
        axes = self.axes | other.axes
        for variable in self.axes.keys() & other.axes.keys():
            ours, theirs = self.axes[variable], other.axes[variable]
            # In a network only a variable's own density has terms in it, so none are alike here.
            assert ours.exponents is CONSTANT or theirs.exponents is CONSTANT
            exponents = theirs.exponents if ours.exponents is CONSTANT else ours.exponents
            is_same = ours.splits is theirs.splits
            splits = ours.splits if is_same else np.union1d(ours.splits, theirs.splits)
            axes[variable] = Axis(splits, exponents)
        return Expanded(axes, self._spread(axes) * other._spread(axes))

    def integrate(self, variable):
        """Integrate each term over each cell, and add up the terms that are then alike."""
        at, table = self._position(variable), self.axes[variable].integrals()
        return self._without(variable, np.tensordot(self.array, table, ([at, at + 1], [0, 1])))

    def restrict(self, variable, value):
        at, axis = self._position(variable), self.axes[variable]
        terms = self.array.take(axis.cells(value), at)
        return self._without(variable, np.tensordot(terms, np.exp(axis.exponents * value), (at, 0)))

    def pdf(self, x):
        """Normalise and evaluate a potential of one variable."""
        ((variable, axis),) = self.axes.items()
        terms = self.array[axis.cells(x)] * np.exp(np.outer(x, axis.exponents))
        return terms.sum(axis=1) / self.integrate(variable).array

    def _position(self, variable):
        return 2 * list(self.axes).index(variable)

    def _without(self, variable, array):
        return Expanded({v: axis for v, axis in self.axes.items() if v != variable}, array)

    def _spread(self, axes):
        """The coefficients on finer cells, ready to broadcast along `axes`."""
        array = self.array
        for n, (variable, axis) in enumerate(self.axes.items()):
            finer = axes[variable].splits
            if 2 < len(axis.splits) < len(finer):
                array = array.take(axis.cells(finer[:-1]), 2 * n)
        places = [2 * list(axes).index(variable) + n for variable in self.axes for n in (0, 1)]
        padded = array.reshape(array.shape + (1,) * (2 * len(axes) - array.ndim))
        return np.moveaxis(padded, range(array.ndim), places)


def eliminate(potentials, evidence, order):
    """Integrate out `order`. Return what is left, and the size of the largest potential made."""
    pool, largest = [], 0
    for potential in potentials:
        for variable in [v for v in potential.axes if v in evidence]:
            potential = potential.restrict(variable, evidence[variable])
        pool.append(potential)
    for variable in order:
        bucket = sorted((p for p in pool if variable in p.axes), key=lambda p: p.array.size)
        pool = [p for p in pool if variable not in p.axes]
        product = reduce(Expanded.times, bucket)
        largest = max(largest, product.array.size)
        pool.append(product.integrate(variable))
    return reduce(Expanded.times, pool), largest
