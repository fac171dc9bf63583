"""A fitted model: a solved LMDP with the record of how it was learned."""

import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from graphirl.errors import ModelError, check_whole, counted, plain
from graphirl.irl import _intervals
from graphirl.irl._features import Features
from graphirl.irl._uncertainty import Posterior
from graphirl.lmdp import Solution
from graphirl.notebook import html_view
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
_FLAT_COSTS = 1000  # a prior precision: costs then vary by about 0.03
_CAVEAT_FLAT_COSTS = (
    " This log shows almost no differences in the costs of states, so the cheapest means little; "
    "any difference between the groups is in edge_costs."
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
    _cost_features: tuple[Hashable, ...]
    _passive_features: tuple[Hashable, ...]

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

    @property
    def coefficients(self) -> pd.DataFrame:
        """The `estimate` and `standard_error` of each feature's effect, per unit of the feature.

        Rows are (part, feature, group). A "cost" coefficient is per group, and a positive one
        repels. A "passive" one is shared, and a positive one makes an edge easier.
        """
        return self._coefficients.copy()

    def interval(
        self,
        quantity: str = "policy",
        *,
        level: float = 0.9,
        between: tuple[Hashable, Hashable] | None = None,
        n: int = 200,
        seed: int = 0,
    ) -> tuple[Any, Any]:
        """Return the low and high ends of a credible interval, each shaped like the quantity.

        Parameters
        ----------
        quantity
            "policy", "costs", "values" or "passive". Only the policy, and differences between
            groups, get narrow with more data; the others also rest on the prior. A group's costs
            and values are judged relative to their average over the states.
        level
            The probability that the interval holds.
        between
            Two groups, for the first's quantity less the second's.
        n, seed
            The number of posterior draws that the widths are estimated from, and their seed.

        Examples
        --------
        >>> from graphirl import irl, lmdp
        >>> fit = irl.fit(lmdp.sample_moves(lmdp.solve(lmdp.grid_world(4)), 50))
        >>> low, high = fit.interval("values", between=("north-west", "south-east"))
        >>> bool(high[0, 0] < 0 < low[3, 3])
        True
        """
        return _intervals.interval(self, self._gaussian, quantity, level, between, n, seed)

    def draws(self, n: int, *, seed: int = 0) -> list[Solution]:
        """Draw solved LMDPs from the posterior, to carry uncertainty through any calculation."""
        return list(self._gaussian.draws(check_whole("n", n), check_whole("seed", seed, least=0)))

    @cached_property
    def _gaussian(self) -> Posterior:
        if self.method != "laplace":
            raise ModelError(
                f"only method='laplace' has intervals, draws and coefficients, not {self.method!r}"
            )
        features = Features(self._cost_features, self._passive_features)
        return Posterior(
            self, self.log, self._passive_is_given, features, self._hyperparameters, self._posterior
        )

    @cached_property
    def _coefficients(self) -> pd.DataFrame:
        return self._gaussian.coefficients()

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
        if self._cost_features or self._passive_features:
            lines += ["", self.coefficients.to_string(float_format="{:.4g}".format)]
        if self._values.any():
            groups = self._group_table().to_string(index=False, max_rows=_GROUPS_SHOWN)
            lines += ["", groups, "", textwrap.fill(self._caveat, 88)]
        return "\n".join(lines)

    @property
    def _caveat(self) -> str:
        caveat = _CAVEAT_GIVEN_PASSIVE if self._passive_is_given else _CAVEAT
        is_flat = self._hyperparameters.get("cost", 0) > _FLAT_COSTS and not self._cost_features
        return f"* {caveat}{_CAVEAT_FLAT_COSTS * is_flat}"

    def _group_table(self) -> pd.DataFrame:
        states = self._problem.space.states
        columns = {
            "group": self.groups,
            "moves": [f"{moves:,.12g}" for moves in self.log._counts.sum(axis=1)],
            "states seen": [f"{n:,}" for n in self._states_left()],
            "cheapest state*": states[self._problem.costs.argmin(axis=1)],
            "lowest value at*": states[self._values.argmin(axis=1)],
        }
        text = {name: [str(plain(cell)) for cell in cells] for name, cells in columns.items()}
        return pd.DataFrame(text)

    def _states_left(self) -> np.ndarray:
        """By group, the states with a logged move. Elsewhere its policy is an extrapolation."""
        rows, sources = self.log._rows, self._problem.space.sources
        left = pd.Series(sources[rows.source.to_numpy()]).groupby(rows.group.to_numpy()).nunique()
        return left.reindex(range(len(self.groups)), fill_value=0).to_numpy()

    def _variational(self, name: str) -> np.ndarray:
        if name not in self._posterior:
            raise ModelError(f"only method='vb' has a variational posterior, not {self.method!r}")
        return self._posterior[name]

    def _repr_html_(self) -> str:
        tables = {"Groups": self._group_table().set_index("group")}
        if self._cost_features or self._passive_features:
            tables["Coefficients"] = self.coefficients
        return html_view(self, tables, self._caveat)

    def __repr__(self) -> str:
        note = "" if self.converged else ", not converged"
        return f"<Fit by {self.method}: {self._sizes()}{note}>"
