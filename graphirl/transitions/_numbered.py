"""A log in numbers of groups and edges, as the models read and write it."""

import numpy as np
import pandas as pd
from scipy import sparse

from graphirl.states import StateSpace
from graphirl.transitions._log import Transitions


def space_of(log: Transitions) -> StateSpace:
    return log._space


def counts_of(log: Transitions) -> sparse.csr_array:
    """The counts as a (group, edge) matrix, in the order of `log.groups` and of its space."""
    return log._counts


def log_from_numbers(
    space: StateSpace,
    groups: pd.Index,
    group_numbers: np.ndarray,
    edges: np.ndarray,
    counts: np.ndarray,
) -> Transitions:
    """Build a log from the group number, edge number and count of each move."""
    return Transitions._from_numbers(space, groups, group_numbers, edges, counts)


def on_space(log: Transitions, space: StateSpace) -> Transitions:
    """Restate a log on another graph, which must have all its moves."""
    return Transitions._from_moves(log.to_frame(), log._rows[log._kept], space, log.groups)
