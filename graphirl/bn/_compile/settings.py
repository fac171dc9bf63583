"""The choices that, with a specification, decide a network's tables."""

from dataclasses import dataclass, replace
from numbers import Real

from graphirl.bn._specification.distributions import check_through
from graphirl.bn._specification.nodes import Node
from graphirl.errors import ModelError
from graphirl.motbf.internal import BasisChoice, check_basis, check_tol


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

    def applied_to(self, node: Node) -> Node:
        return replace(node, basis=node.basis or self.basis, through=node.through or self.through)
