"""A fitted model: a solved LMDP with the record of how it was learned."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from graphirl.errors import ModelError, counted, plain
from graphirl.lmdp import Solution
from graphirl.transitions import Transitions

_GROUPS_SHOWN = 20
_CAVEAT = (
    "The log fixes only the differences between groups' values, up to a constant on each linked "
    "set of states. How the rest splits into costs and passive dynamics comes from the prior; "
    "see irl.identifiability."
)
_CAVEAT_GIVEN_PASSIVE = (
    "Values and costs hold only if the given passive dynamics are right, and then up to a "
    "constant on each linked set of states; see irl.identifiability."
)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Solution):
    """The result of `irl.fit`, with all that an `lmdp.Solution` has.

    A log fixes only the differences between groups' values. The rest of `values`, `costs` and
    `passive` comes from the prior; `irl.identifiability` says how much that is.

    Attributes
    ----------
    method
        The estimator's name.
    converged
        Whether the iteration met its tolerance.
    log
        The training log.
    """

    method: str
    converged: bool
    log: Transitions
    _passive_is_given: bool
    _histories: tuple[pd.DataFrame, ...]
    _hyperparameters: Mapping[str, float]
    _posterior: Mapping[str, np.ndarray]

    @property
    def history(self) -> pd.DataFrame:
        """A row for each iteration of the best start: its objective, then any hyperparameters."""
        return self._histories[0].copy() if self._histories else pd.DataFrame()

    @property
    def histories(self) -> tuple[pd.DataFrame, ...]:
        """The history of every random start, best first."""
        return tuple(history.copy() for history in self._histories)

    @property
    def hyperparameters(self) -> dict[str, float]:
        """The prior strengths that the estimator chose."""
        return dict(self._hyperparameters)

    @property
    def value_std(self) -> pd.DataFrame:
        """The variational posterior's deviation of each value, states × groups ("vb" only).

        It treats all unknowns as independent, and so understates the uncertainty.
        """
        return self._by_state(self._variational("value_std"))

    @property
    def weights(self) -> pd.DataFrame:
        """The posterior mean and std of the paper's w by (source, target) ("vb" only).

        The passive dynamics are exp(−mean), normalised per source.
        """
        columns = {name: self._variational(f"weight_{name}") for name in ("mean", "std")}
        return pd.DataFrame(columns, index=self._problem.space.edge_index.view())

    def summary(self) -> str:
        """Describe the fit in a few lines."""
        lines = [f"Method {self.method}: {self._sizes()}"]
        if self._histories:
            outcome = "Converged" if self.converged else "NOT converged"
            lines.append(f"{outcome} after {counted(len(self._histories[0]), 'iteration')}")
        if self._hyperparameters:
            strengths = (f"{name} {size:.3g}" for name, size in self._hyperparameters.items())
            lines.append(f"Prior strengths: {', '.join(strengths)}")
        moves = counted(self.log.n_moves, "move")
        lines.append(f"Training loss: {self.score(self.log):.4f} nats per move, on {moves}")
        if self._values.any():
            caveat = _CAVEAT_GIVEN_PASSIVE if self._passive_is_given else _CAVEAT
            lines += ["", self._group_table(), "", textwrap.fill(caveat, 88)]
        return "\n".join(lines)

    def _group_table(self) -> str:
        states = self._problem.space.states
        columns = {
            "group": self.groups,
            "moves": [f"{moves:,.12g}" for moves in self.log._counts.sum(axis=1)],
            "cheapest state": states[self._problem.costs.argmin(axis=1)],
            "lowest value at": states[self._values.argmin(axis=1)],
        }
        text = {name: [str(plain(cell)) for cell in cells] for name, cells in columns.items()}
        return pd.DataFrame(text).to_string(index=False, max_rows=_GROUPS_SHOWN)

    def _variational(self, name: str) -> np.ndarray:
        if name not in self._posterior:
            raise ModelError(f"only method='vb' has a variational posterior, not {self.method!r}")
        return self._posterior[name]

    def __repr__(self) -> str:
        note = "" if self.converged else ", not converged"
        return f"<Fit by {self.method}: {self._sizes()}{note}>"
