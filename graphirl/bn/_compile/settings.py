"""The choices that, with a specification, decide a network's tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

from graphirl.bn._specification.distributions import check_through
from graphirl.bn._specification.nodes import Node
from graphirl.errors import ModelError
from graphirl.memory import limit_here
from graphirl.motbf.internal import DEFAULT_TOL, MEMORY_LIMIT, BasisChoice, check_basis, check_tol


@dataclass(frozen=True)
class Settings:
    """The options of `HybridNetwork` that bear on compiling."""

    basis: BasisChoice
    tol: float
    through: str
    memory_limit: float

    def __post_init__(self) -> None:
        check_basis(self.basis)
        check_tol(self.tol)
        check_through(self.through)
        if not isinstance(self.memory_limit, Real) or not self.memory_limit > 0:
            raise ModelError(f"memory_limit must be a number of bytes, not {self.memory_limit!r}")

    @cached_property
    def usable_memory(self) -> float:
        return limit_here(MEMORY_LIMIT, self.memory_limit)

    @property
    def is_default(self) -> bool:
        return (self.basis, self.tol, self.through) == ("spline", DEFAULT_TOL, "hats")

    def applied_to(self, node: Node) -> Node:
        return replace(node, basis=node.basis or self.basis, through=node.through or self.through)
