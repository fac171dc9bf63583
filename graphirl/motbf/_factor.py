"""One array of coefficients with named axes: the unit that potentials are made of."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from operator import not_
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from graphirl.errors import DataError, ModelError, offenders
from graphirl.labels import as_numbers, label_index, unknown_labels
from graphirl.motbf._basis import Basis
from graphirl.motbf._steps import rescaled

# What an axis runs over: the states of a discrete variable, or the basis of a continuous one.
Frame: TypeAlias = pd.Index | Basis
# Observed values: a state's number or a real number, either alone or in an array with one per row.
Points: TypeAlias = Mapping[Hashable, Any]


@dataclass(frozen=True, eq=False)
class Factor:
    """The function Σ array[row, s₁, s₂, …] ψ_s₁(x₁) ψ_s₂(x₂) …; a discrete axis just selects.

    The first axis runs over rows of evidence, and has length one until there are several.
    """

    array: np.ndarray
    variables: tuple[Hashable, ...]
    frames: tuple[Frame, ...]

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
            array = _gather(array, [*compress(self.frames, is_fixed)], observed)
        variables, frames = compress(self.variables, is_free), compress(self.frames, is_free)
        return Factor(array, tuple(variables), tuple(frames))


@lru_cache(4096)
def _fixed_first(*is_fixed: bool) -> tuple[int, ...]:
    return 0, *sorted(range(1, len(is_fixed) + 1), key=lambda axis: not is_fixed[axis - 1])


def _gather(array: np.ndarray, frames: list[Frame], observed: list[Any]) -> np.ndarray:
    """Contract the leading axes with the few functions that are non-zero at each row's values."""
    positions, weights = local_terms(frames, observed)
    terms = array[np.arange(len(array))[:, None], *positions]
    if not any(isinstance(frame, Basis) for frame in frames):
        return terms[:, 0]
    return np.einsum("rt...,rt->r...", terms, weights)


def local_terms(
    frames: Sequence[Frame], observed: Sequence[Any]
) -> tuple[list[np.ndarray], np.ndarray]:
    """The products of functions that are non-zero at each row's values.

    Returns each product's position along each frame, and its value; all broadcast to (row, term).
    """
    positions: list[np.ndarray] = []
    weights = np.ones((1, 1))
    for frame, values in zip(frames, observed, strict=True):
        if not isinstance(frame, Basis):
            positions.append(np.reshape(values, (-1, 1)))
            continue
        first, heights = frame._local(np.atleast_1d(values))
        n_terms, width = weights.shape[1], heights.shape[1]
        positions = [p if p.shape[1] == 1 else np.repeat(p, width, axis=1) for p in positions]
        positions.append(first[:, None] + np.tile(np.arange(width), n_terms))
        weights = (weights[:, :, None] * heights[:, None, :]).reshape(-1, n_terms * width)
    return positions, weights


def frame_size(frame: Frame) -> int:
    return frame.size if isinstance(frame, Basis) else len(frame)


def read_frame(variable: Hashable, frame: Basis | Iterable[Hashable]) -> Frame:
    """Take a basis as it is, and check a list of states."""
    if isinstance(frame, Basis):
        return frame
    owner = "" if variable is None else f" of {variable!r}"
    if isinstance(frame, str | set | frozenset) or not isinstance(frame, Iterable):
        raise ModelError(f"the states{owner} must be a list, not {frame!r}")
    states = label_index(frame)
    if not len(states) or states.hasnans:
        raise ModelError(f"the states{owner} must be at least one label, none of them None or NaN")
    if states.has_duplicates:
        raise ModelError(f"the states{owner} repeat {offenders(states[states.duplicated()])}")
    return states


def encode(variable: Hashable, frame: Frame, values: Any) -> np.ndarray:
    """Turn a user's value, or an array of them, into state numbers or floats of the same shape."""
    is_many = isinstance(values, list | np.ndarray | pd.Series | pd.Index)
    shape = values.shape if isinstance(values, np.ndarray) else (-1,) if is_many else ()
    flat = values.ravel() if isinstance(values, np.ndarray) else values if is_many else [values]
    if isinstance(frame, Basis):
        numbers = as_numbers(list(flat))
        if np.isnan(numbers).any():
            wrong = [value for value, x in zip(flat, numbers, strict=True) if np.isnan(x)]
            raise DataError(f"{variable!r} is continuous and needs numbers, not {offenders(wrong)}")
        return numbers.reshape(shape)
    labels = label_index(flat)
    numbers = frame.get_indexer(labels)
    if (numbers < 0).any():
        unknown = unknown_labels(frame, labels[numbers < 0].unique(), "state")
        raise DataError(f"{variable!r} was given {unknown}")
    return numbers.reshape(shape)
