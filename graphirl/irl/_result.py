"""A fitted model: a solved LMDP with the record of how it was learned."""

import textwrap
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from graphirl.errors import check_whole, counted, plain
from graphirl.irl import _intervals
from graphirl.irl._estimator import Posterior
from graphirl.irl._features import Features
from graphirl.irl._identifiability import departures
from graphirl.irl._methods import ESTIMATORS, require
from graphirl.lmdp import Solution
from graphirl.lmdp.internal import problem_of, values_of
from graphirl.notebook import html_view
from graphirl.transitions import Transitions

_GROUPS_SHOWN = 20
_IN_WORDS = {
    "draws": "has intervals, draws and coefficients",
    "coefficients": "has intervals, draws and coefficients",
    "value_std": "has a variational posterior",
    "weights": "has a variational posterior",
}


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
    _histories: tuple[pd.DataFrame, ...]
    _posterior: Posterior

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
        return dict(self._posterior.hyperparameters)

    @property
    def value_std(self) -> pd.DataFrame:
        """The variational posterior's deviation of each value, states × groups ("vb" only).

        It treats all unknowns as independent, and so understates the uncertainty.
        """
        return self._offered("value_std")()

    @property
    def weights(self) -> pd.DataFrame:
        """The posterior mean and std of the paper's w by (source, target) ("vb" only).

        The passive dynamics are exp(−mean), normalised per source.
        """
        return self._offered("weights")()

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
        draws, log_policies = self._offered("draws"), getattr(self._posterior, "log_policies", None)
        return _intervals.interval(self, draws, log_policies, quantity, level, between, n, seed)

    def draws(self, n: int, *, seed: int = 0) -> list[Solution]:
        """Draw solved LMDPs from the posterior, to carry uncertainty through any calculation."""
        draws = self._offered("draws")
        return list(draws(check_whole("n", n), check_whole("seed", seed, least=0)))

    def summary(self) -> str:
        """Describe the fit in a few lines."""
        lines = [f"Method {self.method}: {problem_of(self).describe()}"]
        if self._histories:
            outcome = "Converged" if self.converged else "NOT converged"
            lines.append(f"{outcome} after {counted(len(self._histories[0]), 'iteration')}")
        if self.hyperparameters:
            strengths = (f"{name} {size:.3g}" for name, size in self.hyperparameters.items())
            lines.append(f"Prior strengths: {', '.join(strengths)}")
        moves = counted(self.log.n_moves, "move")
        lines.append(f"Training loss: {self.score(self.log):.4f} nats per move, on {moves}")
        if any(self._posterior.features):
            lines += ["", self.coefficients.to_string(float_format="{:.4g}".format)]
        if values_of(self).any():
            groups = self._group_table().to_string(index=False, max_rows=_GROUPS_SHOWN)
            lines += ["", groups, "", textwrap.fill(f"* {self._posterior.caveat()}", 88)]
        return "\n".join(lines)

    def _offered(self, name: str) -> Callable[..., Any]:
        """A function of the posterior, or an error that says which methods have it."""
        require(self.method, name, _IN_WORDS[name])
        return getattr(self._posterior, name)

    @cached_property
    def _coefficients(self) -> pd.DataFrame:
        return self._offered("coefficients")()

    def _group_table(self) -> pd.DataFrame:
        problem, by_state = problem_of(self), departures(self.log)
        columns = {
            "group": self.groups,
            "moves": [f"{moves:,.12g}" for moves in by_state.sum(axis=1)],
            "states seen": [f"{n:,}" for n in by_state.count_nonzero(axis=1)],
            "cheapest state*": problem.space.states[problem.costs.argmin(axis=1)],
            "lowest value at*": problem.space.states[values_of(self).argmin(axis=1)],
        }
        text = {name: [str(plain(cell)) for cell in cells] for name, cells in columns.items()}
        return pd.DataFrame(text)

    def _to_state_(self) -> dict[str, Any]:
        return super()._to_state_() | {
            "method": self.method,
            "converged": self.converged,
            "log": self.log,
            "passive_is_given": self._posterior.passive_is_given,
            "histories": self._histories,
            "hyperparameters": self._posterior.hyperparameters,
            "posterior": self._posterior.arrays,
            "cost_features": self._posterior.features.cost,
            "passive_features": self._posterior.features.passive,
        }

    @classmethod
    def _from_state_(cls, state: Mapping[str, Any]) -> Self:
        method, log = state["method"], state["log"]
        # A fit by a method of some later release still opens, without that method's posterior.
        kind = ESTIMATORS[method].posterior if method in ESTIMATORS else Posterior
        posterior = kind(
            Solution._from_state_(state),
            log,
            state["passive_is_given"],
            Features(state["cost_features"], state["passive_features"]),
            state["hyperparameters"],
            state["posterior"],
        )
        record = method, state["converged"], log, state["histories"]
        return cls(state["problem"], state["values"], *record, posterior)

    def _repr_html_(self) -> str:
        tables = {"Groups": self._group_table().set_index("group")}
        if any(self._posterior.features):
            tables["Coefficients"] = self.coefficients
        return html_view(self, tables, f"* {self._posterior.caveat()}")

    def __repr__(self) -> str:
        note = "" if self.converged else ", not converged"
        return f"<Fit by {self.method}: {problem_of(self).describe()}{note}>"
