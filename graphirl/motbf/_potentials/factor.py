"""One array of coefficients with named axes: the unit that potentials are made of."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from operator import not_
from typing import Any, TypeAlias

import numpy as np

from graphirl.contraction import rescaled
from graphirl.motbf._axes import Axis

# Encoded values, each either alone or in an array with one per row.
Points: TypeAlias = Mapping[Hashable, Any]


@dataclass(frozen=True, eq=False)
class Factor:
    """The function Σ array[row, s₁, s₂, …] ψ_s₁(x₁) ψ_s₂(x₂) …; a discrete axis just selects.

    The first axis runs over rows of evidence, and has length one until there are several.
    """

    array: np.ndarray
    variables: tuple[Hashable, ...]
    axes: tuple[Axis, ...]

    @cached_property
    def scaled(self) -> tuple[np.ndarray, Any]:
        """The array at a safe scale, and the log of what it was divided by."""
        return rescaled(self.array)

    def restrict(self, points: Points) -> "Factor":
        """Fix the observed variables, whose axes go."""
        is_fixed = [variable in points for variable in self.variables]
        if not any(is_fixed):
            return self
        is_free = [*map(not_, is_fixed)]
        observed = [points[variable] for variable in compress(self.variables, is_fixed)]
        array = self.array.transpose(_fixed_first(*is_fixed))
        if set(map(type, observed)) == {int}:
            array = array[:, *observed]
        else:
            array = _gather(array, [*compress(self.axes, is_fixed)], observed)
        variables, axes = compress(self.variables, is_free), compress(self.axes, is_free)
        return Factor(array, tuple(variables), tuple(axes))


@lru_cache(4096)
def _fixed_first(*is_fixed: bool) -> tuple[int, ...]:
    return 0, *sorted(range(1, len(is_fixed) + 1), key=lambda axis: not is_fixed[axis - 1])


def _gather(array: np.ndarray, axes: list[Axis], observed: list[Any]) -> np.ndarray:
    """Contract the leading axes with the few functions that are non-zero at each row's values."""
    positions, weights = local_terms(axes, observed)
    terms = array[np.arange(len(array))[:, None], *positions]
    if not any(axis.basis for axis in axes):
        return terms[:, 0]
    return np.einsum("rt...,rt->r...", terms, weights)


def local_terms(
    axes: Sequence[Axis], observed: Sequence[Any]
) -> tuple[list[np.ndarray], np.ndarray]:
    """The products of functions that are non-zero at each row's values.

    Returns each product's position along each axis, and its value; all broadcast to (row, term).
    """
    positions: list[np.ndarray] = []
    weights = np.ones((1, 1))
    for axis, values in zip(axes, observed, strict=True):
        first, heights = axis.terms(values)
        if axis.basis is None:  # a state only selects, so there is nothing to multiply
            positions.append(first[:, None])
            continue
        n_terms, width = weights.shape[1], heights.shape[1]
        positions = [p if p.shape[1] == 1 else np.repeat(p, width, axis=1) for p in positions]
        positions.append(first[:, None] + np.tile(np.arange(width), n_terms))
        weights = (weights[:, :, None] * heights[:, None, :]).reshape(-1, n_terms * width)
    return positions, weights
