"""Take a log apart, and build one, as the models and the readers need to."""

import networkx as nx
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


def log_from_moves(moves: pd.DataFrame, graph: nx.Graph | None) -> Transitions:
    """Build a log from a checked table of group, source, target and count."""
    return Transitions._from_moves(moves, moves[[]], graph)


def on_space(log: Transitions, space: StateSpace) -> Transitions:
    """Restate a log on another graph, which must have all its moves."""
    return Transitions._from_moves(log.to_frame(), log._rows[log._kept], space, log.groups)
