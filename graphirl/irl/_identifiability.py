"""What a log can determine, however many more moves it had at the same places.

A group's moves from state j fix its logits −w_jk − γ v_ik up to a constant. Where two groups have
both been seen at j, w cancels, and what is left fixes the difference of their values across the
states that j leads to, up to a constant. States that share such a predecessor are *linked*.
"""

import textwrap
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from graphirl.errors import counted
from graphirl.labels import locate
from graphirl.transitions import Transitions
from graphirl.transitions.internal import check_log, counts_of, space_of


@dataclass(frozen=True, eq=False, repr=False)
class Identifiability:
    """What a log can and cannot determine. Print it for the answer in words."""

    _log: Transitions

    @property
    def departures(self) -> pd.DataFrame:
        """Moves seen from each state, states × groups. At zero, the policy is an extrapolation."""
        return pd.DataFrame(self._departures.T.toarray(), self._log.states, self._log.groups)

    def linked_sets(self, *groups: Hashable) -> pd.Series:
        """Number the linked set of each state, largest set first.

        With two groups, the log determines the difference of their values up to one constant on
        each set. With one, it determines that group's values in the same way if the passive
        dynamics are given. With none, any group's move links states, and no difference at all is
        determined across sets.
        """
        if groups:
            seen = self._departures[locate(self._log.groups, groups, "group")].toarray().all(axis=0)
        else:
            seen = self._departures.sum(axis=0) > 0
        space = space_of(self._log)
        edges = seen[space.sources]
        # Joining each target to the first target of the same source links them all.
        firsts = space.targets[space.offsets[space.sources[edges]]]
        links = sparse.coo_array(
            (np.ones(len(firsts)), (firsts, space.targets[edges])), shape=(space.n_states,) * 2
        )
        _, sets = sparse.csgraph.connected_components(links, directed=False)
        ranks = np.argsort(np.argsort(-np.bincount(sets), kind="stable"))
        return pd.Series(ranks[sets], index=self._log.states, name="linked set")

    @cached_property
    def _departures(self) -> sparse.csr_array:
        return departures(self._log)

    def __repr__(self) -> str:
        n_groups, has_choice = len(self._log.groups), space_of(self._log).degrees > 1
        sizes = np.bincount(self.linked_sets())
        seen = self._departures[:, np.flatnonzero(has_choice)].count_nonzero()
        determined = [
            f"The policy, at {seen:,} of the {n_groups * has_choice.sum():,} pairs of a group and "
            "a state with more than one way out."
        ]
        undetermined = [
            "Values, costs and passive dynamics by themselves: any one number per state can be "
            "moved between them (lmdp.shift), and only a prior or given passive dynamics settle it."
        ]
        if n_groups > 1:
            determined.append(
                "At most the differences between groups' values, up to a constant on each of "
                f"{counted((sizes > 1).sum(), 'linked set')}; the largest has {sizes[0]:,} of "
                f"{counted(sizes.sum(), 'state')}."
            )
            if alone := (sizes == 1).sum():
                undetermined.append(
                    f"Any difference at {counted(alone, 'state')} that no logged choice weighed "
                    "against another."
                )
        else:
            undetermined.append("With one group, even whether it wants anything at all.")
        return "\n".join(
            ["The log determines:", *_bullets(determined), "It does not:", *_bullets(undetermined)]
        )


def identifiability(log: Transitions) -> Identifiability:
    """Report what a log can and cannot determine.

    Examples
    --------
    >>> import networkx as nx
    >>> from graphirl import irl, lmdp
    >>> log = lmdp.sample_moves(lmdp.solve(nx.cycle_graph(4)), 10)
    >>> irl.identifiability(log).linked_sets().tolist()
    [0, 1, 0, 1]
    """
    check_log(log)
    return Identifiability(log)


def departures(log: Transitions) -> sparse.csr_array:
    """The moves that each group made from each state, as a (group, state) matrix."""
    space = space_of(log)
    leaving = (np.ones(space.n_edges), (np.arange(space.n_edges), space.sources))
    return counts_of(log) @ sparse.csr_array(leaving, shape=(space.n_edges, space.n_states))


def _bullets(sentences: list[str]) -> list[str]:
    return [textwrap.fill(s, 88, initial_indent="- ", subsequent_indent="  ") for s in sentences]
