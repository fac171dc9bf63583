"""What `bn` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.bn._batch import Batch
from graphirl.bn._evidence import Findings, as_dict, read_evidence
from graphirl.bn._learn.structure import STRUCTURES
from graphirl.bn._learned import Arcs
from graphirl.bn._network import distribution_of

__all__ = ["STRUCTURES", "Arcs", "Batch", "Findings", "as_dict", "distribution_of", "read_evidence"]
