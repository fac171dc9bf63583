"""What a modeller puts on a node."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from graphirl.errors import ModelError
from graphirl.motbf.internal import BasisChoice, Domain, check_basis, check_domain


@dataclass(frozen=True, eq=False)
class Discrete:
    """The distribution of a variable with a list of states.

    Parameters
    ----------
    states
        Any distinct, hashable labels.
    probabilities
        A list in the order of the states, `{state: probability}`, a discrete `scipy.stats`
        distribution, a `motbf.Conditional`, or a function that returns one of the first three. The
        function gets a mapping of parent values: one label for each discrete parent, and arrays
        that broadcast for the continuous ones. These are columns, with a row for each case, so
        the function may also return a (case, state) array. The states must hold all the mass.
    """

    states: Sequence[Hashable]
    probabilities: Any


@dataclass(frozen=True, eq=False)
class Continuous:
    """The distribution of a real variable.

    Parameters
    ----------
    density
        A `scipy.stats` distribution, or a function that returns one for a mapping of parent values
        as `Discrete` describes. A `motbf.Density` or `motbf.Conditional` is used exactly as it is.
    domain
        The range to model; the density is cut off there and normalised. By default, and at an
        infinite end, it holds all but the far tails.
    splits
        The split points at which the variable acts on its children. By default they are chosen.
    basis, through
        For this variable, in place of the network's settings.
    """

    density: Any
    domain: Domain | None = None
    _: KW_ONLY
    splits: Sequence[float] | None = None
    basis: BasisChoice | None = None
    through: str | None = None

    def __post_init__(self) -> None:
        if self.domain is not None:
            object.__setattr__(self, "domain", check_domain(self.domain, may_be_open=True))
        if self.basis is not None:
            check_basis(self.basis)
        if self.through is not None:
            check_through(self.through)


def check_through(through: str) -> None:
    if through not in ("hats", "cells"):
        raise ModelError(f'through must be "hats" or "cells", not {through!r}')
