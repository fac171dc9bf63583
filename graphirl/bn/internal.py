"""What `bn` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.bn._infer.evidence import Findings, as_dict
from graphirl.bn._learn.fit import Arcs
from graphirl.bn._learn.structure import STRUCTURES
from graphirl.bn._network import axis_of, batch_of, evidence_for, read_targets, structure_of

__all__ = [
    "STRUCTURES",
    "Arcs",
    "Findings",
    "as_dict",
    "axis_of",
    "batch_of",
    "evidence_for",
    "read_targets",
    "structure_of",
]
