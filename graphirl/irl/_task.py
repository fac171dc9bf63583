"""What every estimator is given, and what it hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from graphirl.irl._features import Features
from graphirl.lmdp.internal import Choices
from graphirl.states import StateSpace
from graphirl.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Task:
    """A checked request for a fit. `log_passive` and `strengths` are set if not to be learned."""

    log: Transitions
    gamma: float
    log_passive: np.ndarray | None
    seed: int
    max_iter: int
    tol: float
    restarts: int
    progress: bool
    features: Features = field(default_factory=Features)
    strengths: Mapping[str, float] = field(default_factory=dict)

    @property
    def space(self) -> StateSpace:
        return self.log._space

    @cached_property
    def choices(self) -> Choices:
        return Choices.from_counts(self.space, self.log._counts)


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimator's answer, from which the costs follow.

    `values` is (group, state), `log_weights` runs over edges and need not be normalised, and
    `edge_costs` is (group, edge). The histories of all starts come best first. `posterior` holds
    the estimator's own arrays.
    """

    values: np.ndarray
    log_weights: np.ndarray
    edge_costs: np.ndarray | None = None
    converged: bool = True
    histories: tuple[pd.DataFrame, ...] = ()
    hyperparameters: Mapping[str, float] = field(default_factory=dict)
    posterior: Mapping[str, np.ndarray] = field(default_factory=dict)


def history_frame(rows: list[dict[str, float]]) -> pd.DataFrame:
    return pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name="iteration"))
