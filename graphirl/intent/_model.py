"""The join of a movement model and a hybrid network.

For a trip with group g, observed context c, any other variable v and a path so far,

    p(g, v | c, path) ∝ p(g, v, c) · [Π_t p*_g(s_t+1 | s_t)]^weight.

The path bears on v only through the group. A weight of 1 is Bayes' rule for independent moves.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from graphirl import bn, lmdp
from graphirl.bn.internal import Findings, as_dict, axis_of
from graphirl.errors import DataError, ModelError, check_whole, counted, offenders
from graphirl.intent._trips import Pieces, read_pieces, rows_for
from graphirl.labels import locate
from graphirl.lmdp.internal import Path, Paths, problem_of, read_path
from graphirl.motbf import Basis
from graphirl.notebook import html_view

_STORED = ("movement", "network", "group", "weight", "calibration")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Infers a trip's group, next moves and unobserved context. `intent.fit` learns one.

    `query` and `forecast` take one trip. The `predict` methods take many. A value for the group
    itself in a context is never used as evidence.

    Attributes
    ----------
    movement
        A fit or a solution, with a policy for each group.
    network
        A hybrid network over the context and the group.
    group
        The network's variable whose states are the groups.
    weight
        The power to which the path's likelihood is raised.
    calibration
        The cross-validated log-loss of the group at each weight tried, if the weight was learned.
    """

    movement: lmdp.Solution
    network: bn.HybridNetwork
    group: Hashable = "group"
    weight: float = 1.0
    calibration: pd.Series | None = None

    def __post_init__(self) -> None:
        groups = problem_of(self.movement).groups
        check_weight(self.weight)
        if not isinstance(self.network, bn.HybridNetwork):
            raise ModelError(f"network must be a HybridNetwork, not {type(self.network).__name__}")
        if isinstance(self.groups, Basis) or set(self.groups) != set(groups):
            raise ModelError(
                f"the states of {self.group!r} must be the movement model's groups: "
                f"{offenders(groups)}"
            )

    @property
    def groups(self) -> pd.Index:
        """The groups."""
        return self._head(self.group)

    def query(
        self,
        path: Path,
        context: Findings = None,
        variable: Any = None,
        *,
        skip_unknown: bool = False,
    ) -> Any:
        """Return the posterior of one trip's group, or of another variable.

        Parameters
        ----------
        path
            The states so far, at least one.
        context
            Evidence as for `HybridNetwork.query`: values, intervals or sets, by variable.
        variable
            By default the group. A list gives a joint posterior.
        skip_unknown
            Leave out moves that the graph lacks, which are otherwise an error.

        Returns
        -------
        A Series of probabilities for a discrete variable, a `motbf.Density` for a continuous one.
        """
        known = {
            name: finding
            for name, finding in as_dict(context, "context").items()
            if name != self.group and pd.isna(finding) is not True
        }
        pieces = read_pieces([read_path(path, "the path")])
        prior = self.network.query(self.group, known).to_numpy()
        evidence = self._log_likelihood(pieces, skip_unknown).to_numpy()
        chances = softmax(_log_joint(1.0 * (prior > 0), evidence, self.weight, pieces.trips)[0])
        known[self.group] = bn.Likelihood(dict(zip(self.groups, chances, strict=True)))
        return self.network.query(self.group if variable is None else variable, known)

    def forecast(
        self, path: Path, context: Findings = None, *, steps: int = 1, skip_unknown: bool = False
    ) -> pd.Series:
        """Return the probability of each state after `steps` more moves. See `query`."""
        walk = read_path(path, "the path")
        shares = self.query(walk, context, skip_unknown=skip_unknown)
        return lmdp.forecast(self.movement, walk[-1:], steps=steps, prior=shares)

    def predict_proba(
        self,
        paths: Paths | pd.DataFrame,
        context: pd.DataFrame | None = None,
        variable: Hashable = None,
        *,
        skip_unknown: bool = False,
    ) -> pd.DataFrame:
        """Return the posterior of the group, or of another discrete variable, trips × states.

        Parameters
        ----------
        paths
            The visits so far as a table, or lists of states in a mapping or a Series by trip.
        context
            A table indexed by trip. Empty cells and absent columns are unobserved, and the column
            of `variable` is ignored.
        variable
            By default the group.
        skip_unknown
            Leave out moves that the graph lacks, and count them in ``attrs["skipped"]``. Also
            treat an unseen category, or a number outside its domain, as unobserved.
        """
        variable = self.group if variable is None else variable
        if isinstance(self._head(variable), Basis):
            raise DataError(f"{variable!r} is continuous; use predict or query")
        return self._expect(read_pieces(paths), context, variable, skip_unknown)

    def predict(
        self,
        paths: Paths | pd.DataFrame,
        context: pd.DataFrame | None = None,
        variable: Hashable = None,
        *,
        skip_unknown: bool = False,
    ) -> pd.Series:
        """Return each trip's most probable state, or posterior mean. See `predict_proba`."""
        variable = self.group if variable is None else variable
        table = self._expect(read_pieces(paths), context, variable, skip_unknown)
        is_real = isinstance(self._head(variable), Basis)
        return (table.iloc[:, 0] if is_real else table.idxmax(axis=1)).rename(variable)

    def predict_moves(
        self,
        paths: Paths | pd.DataFrame,
        context: pd.DataFrame | None = None,
        *,
        steps: int = 1,
        skip_unknown: bool = False,
    ) -> pd.DataFrame:
        """Tabulate trip, state and probability for all states reachable in `steps` more moves.

        This is `forecast` for many trips. See `predict_proba` for the parameters.
        """
        check_whole("steps", steps, least=0)
        pieces, space = read_pieces(paths), problem_of(self.movement).space
        shares = self._expect(pieces, context, self.group, skip_unknown)
        ends = dict(zip(pieces.owners, (path[-1] for path in pieces.paths.values()), strict=True))
        cells = np.array(list(ends), dtype=int), locate(space.states, ends.values(), "state")
        staying = sparse.diags_array(1.0 * (space.degrees == 0))
        total = sparse.csr_array((len(ends), space.n_states))
        by_group = shares.to_numpy().T[locate(self.groups, self.movement.groups, "group")]
        for policy, share in zip(self.movement.policy.to_numpy().T, by_group, strict=True):
            forward = space.matrix(policy) + staying
            here = sparse.csr_array((share[cells[0]], cells), total.shape)
            for _ in range(steps):
                here = here @ forward
            total += here
        found = total.tocoo()
        table = pd.DataFrame({"trip": pieces.trips[found.row], "state": space.states[found.col]})
        table.attrs = shares.attrs
        return table.assign(probability=found.data)

    def _head(self, variable: Hashable) -> Any:
        return axis_of(self.network, variable).public

    def _log_likelihood(self, pieces: Pieces, skip_unknown: bool) -> pd.DataFrame:
        """The log-likelihood of each trip's moves, trips × groups, without the weight."""
        by_piece = lmdp.path_log_likelihood(self.movement, pieces.paths, skip_unknown=skip_unknown)
        totals = np.zeros((len(pieces.trips), len(self.groups)))
        order = locate(self.movement.groups, self.groups, "group")
        np.add.at(totals, pieces.owners, by_piece.to_numpy()[:, order])
        table = pd.DataFrame(totals, pieces.trips, self.groups.view())
        table.attrs = by_piece.attrs
        return table

    def _expect(
        self,
        pieces: Pieces,
        context: pd.DataFrame | None,
        variable: Hashable,
        skip_unknown: bool,
    ) -> pd.DataFrame:
        """A variable's chances or mean under each group, averaged by the groups' posterior."""
        head = self._head(variable)
        known = rows_for(pieces.trips, context)
        if variable in known.columns:
            known = known.copy()
            known[variable] = np.nan
        prior = self.network.predict_proba(known, self.group, skip_unknown=skip_unknown).to_numpy()
        evidence = self._log_likelihood(pieces, skip_unknown)
        shares = softmax(_log_joint(prior, evidence.to_numpy(), self.weight, pieces.trips), axis=1)
        columns = [variable] if isinstance(head, Basis) else head.view()
        if variable == self.group:
            answers = shares
        else:
            ask = self.network.predict if isinstance(head, Basis) else self.network.predict_proba
            answers = np.zeros((len(known), len(columns)))
            for group, share in zip(self.groups, shares.T, strict=True):
                given = known[share > 0].copy()
                given[self.group] = [group] * len(given)
                answer = ask(given, variable, skip_unknown=skip_unknown).to_numpy()
                answers[share > 0] += share[share > 0, None] * answer.reshape(-1, len(columns))
        table = pd.DataFrame(answers, pieces.trips, columns)
        table.attrs = evidence.attrs
        return table

    def _to_state_(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED}

    @classmethod
    def _from_state_(cls, state: Mapping[str, Any]) -> Self:
        return cls(**{name: state[name] for name in _STORED})

    def _repr_html_(self) -> str:
        return html_view(self, {"Network": self.network.summary()})

    def __repr__(self) -> str:
        context = [name for name in self.network.variables if name != self.group]
        return (
            f"<intent.Model: {counted(len(self.groups), 'group')}, path weight {self.weight:.3g}, "
            f"context {offenders(context) or 'empty'}>"
        )


def check_weight(weight: object) -> None:
    if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
        raise ModelError(f"weight must be a number that is not negative, not {weight!r}")


def _log_joint(
    prior: np.ndarray, log_likelihood: np.ndarray, weight: float, trips: pd.Index
) -> np.ndarray:
    """The unnormalised log-posterior, (trip, group)."""
    # A weight of zero ignores the path, even one whose log-likelihood is −inf.
    weighted = weight * log_likelihood if weight else np.zeros_like(log_likelihood)
    with np.errstate(divide="ignore"):
        joint = np.log(prior) + weighted
    if (impossible := np.isneginf(joint).all(axis=1)).any():
        raise DataError(
            f"no group that the context allows can make path {offenders(trips[impossible])}: "
            "it takes an edge whose passive probability is zero"
        )
    return joint
