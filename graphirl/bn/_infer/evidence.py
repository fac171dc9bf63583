"""The kinds of evidence, checked and put in the engines' terms."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from graphirl.errors import DataError, offenders
from graphirl.labels import as_numbers
from graphirl.motbf import Basis
from graphirl.motbf.internal import Axis, Table, Window, check_variables

Findings = Mapping[Hashable, Any] | None


@dataclass(frozen=True)
class Interval:
    """Evidence that a variable lies from `low` to `high`. Leave an end out to leave it open."""

    low: float = -np.inf
    high: float = np.inf

    def __post_init__(self) -> None:
        for end, unbounded in (("low", -np.inf), ("high", np.inf)):
            if getattr(self, end) is None:
                object.__setattr__(self, end, unbounded)
        if not (
            isinstance(self.low, Real) and isinstance(self.high, Real) and self.low < self.high
        ):
            raise DataError(f"an interval needs numbers with low < high, not {self}")


@dataclass(frozen=True)
class Likelihood:
    """Uncertain evidence: for each state, the chance of what was seen if that state holds.

    States that are not named have weight zero.
    """

    weights: Mapping[Hashable, float]

    def __post_init__(self) -> None:
        if not isinstance(self.weights, Mapping | pd.Series):
            raise DataError(f"a likelihood needs {{state: weight}}, not {self.weights!r}")


@dataclass(frozen=True, eq=False)
class Evidence:
    """`points` are encoded values, `weights` are soft evidence, and `forced` were intervened on."""

    points: Mapping[Hashable, Any] = field(default_factory=dict)
    weights: Mapping[Hashable, Any] = field(default_factory=dict)
    forced: frozenset[Hashable] = frozenset()

    def impossible(self) -> DataError:
        seen = [v for v in (*self.points, *self.weights) if v not in self.forced]
        return DataError(
            f"the evidence on {offenders(seen)} is impossible: it has probability zero"
        )


def read_evidence(tables: Mapping[Hashable, Table], evidence: Findings, do: Findings) -> Evidence:
    evidence, do = as_dict(evidence, "evidence"), as_dict(do, "do")
    check_variables(tables, [*evidence, *do])
    if both := [variable for variable in do if variable in evidence]:
        raise DataError(f"{offenders(both)} cannot be both observed and intervened on")
    points, weights = {}, {}
    for variable, finding in (evidence | do).items():
        head = tables[variable].head
        is_boxed = isinstance(finding, np.ndarray) and not finding.ndim  # as np.where returns
        plain = finding.item() if is_boxed else finding
        if head.basis:
            value: Any = _continuous(variable, head.basis, plain)
        else:
            value = _discrete(variable, head, plain)
        if isinstance(value, int | float):
            points[variable] = value
        elif variable in do:
            raise DataError(f"an intervention sets {variable!r} to one value, not to {finding!r}")
        else:
            weights[variable] = value
    return Evidence(points, weights, frozenset(do))


def outside_domain(variable: Hashable, basis: Basis, what: str) -> DataError:
    low, high = basis.domain
    return DataError(
        f"{what} is outside the domain [{low:.6g}, {high:.6g}] of {variable!r}. Widen it with "
        "domain=(low, high) in its bn.Continuous, or with domains= in bn.fit"
    )


def as_dict(findings: Findings, name: str) -> dict[Hashable, Any]:
    if findings is not None and not isinstance(findings, Mapping | pd.Series):
        raise DataError(f"{name} must map variables to values, not be a {type(findings).__name__}")
    return {} if findings is None else dict(findings.items())


def _continuous(variable: Hashable, basis: Basis, finding: Any) -> float | Window:
    low, high = basis.domain
    if isinstance(finding, Interval):
        if finding.high <= low or finding.low >= high:
            raise outside_domain(variable, basis, str(finding))
        return Window(finding.low, finding.high)
    if not isinstance(finding, Real) or finding != finding:
        raise DataError(
            f"{variable!r} is continuous, so it takes a number or a bn.Interval, not {finding!r}"
        )
    if not low <= float(finding) <= high:
        raise outside_domain(variable, basis, str(finding))
    return float(finding)


def _discrete(variable: Hashable, axis: Axis, finding: Any) -> int | np.ndarray:
    labels = axis.labels
    if isinstance(finding, Interval):
        numbers = as_numbers(labels)
        if np.isnan(numbers).any():
            raise DataError(f"the states of {variable!r} are not numbers; give a set of states")
        return ((numbers >= finding.low) & (numbers <= finding.high)).astype(float)
    if isinstance(finding, Likelihood):
        by_state = dict(finding.weights.items())
    elif isinstance(finding, Mapping | pd.Series):
        raise DataError(f"wrap the weights for {variable!r} in bn.Likelihood")
    elif isinstance(finding, Hashable) and finding in labels:
        return labels.index(finding)
    elif isinstance(finding, tuple) and finding and all(part in labels for part in finding):
        raise DataError(
            f"{variable!r} has no state {finding!r}. A tuple is read as one label; for any of "
            f"several states, give a set: {{{offenders(finding)}}}"
        )
    elif isinstance(finding, Iterable) and not isinstance(finding, str | bytes | tuple):
        chosen = list(finding)
        if not chosen or not all(isinstance(state, Hashable) for state in chosen):
            raise DataError(f"{variable!r} needs a set of one or more states, not {finding!r}")
        by_state = dict.fromkeys(chosen, 1.0)
    else:
        return int(axis.encode(variable, [finding])[0])
    weights = as_numbers(list(by_state.values()))
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise DataError(f"the evidence on {variable!r} needs weights of zero or more, not all zero")
    return np.bincount(axis.encode(variable, list(by_state)), weights, axis.size)
