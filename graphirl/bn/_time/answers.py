"""The three kinds of answer over time: a table of figures, whole posteriors, and scores."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from graphirl.bn._refine.answers import labelled
from graphirl.bn._refine.grid import judged
from graphirl.bn._time.ladder import Judgement, converge
from graphirl.bn._time.step import Outcome
from graphirl.bn._time.summaries import (
    N_FIGURES,
    SAFETY,
    STATISTICS,
    errors_of,
    figures,
    finding_of,
)
from graphirl.bn._time.sweep import Sweep, Task
from graphirl.errors import DataError, GraphIRLWarning, offenders
from graphirl.labels import label_index
from graphirl.motbf.internal import Posterior, Probabilities

_SLIVER = 1e-3  # of a deviation: the range whose chance gives a density far out


class Answers(NamedTuple):
    """The settings that every task is answered under."""

    rtol: float
    memory_limit: float
    is_shown: bool

    def table(self, task: Task) -> pd.DataFrame:
        kinds = {variable: task.slices.kinds[variable] for variable in task.wanted}
        sizes = {v: 0 if states is None else len(states) for v, states in kinds.items()}

        def collect(sweep: Sweep) -> dict[Hashable, np.ndarray]:
            found = {
                v: np.empty((task.stop - task.start, n or N_FIGURES)) for v, n in sizes.items()
            }
            for step, outcome in sweep:
                for variable, rows in found.items():
                    rows[step - task.start] = figures(outcome, variable, sizes[variable], self.rtol)
            return found

        def judge(fine: Any, coarse: Any) -> Judgement:
            errors = {v: errors_of(fine[v], coarse[v], n > 0, self.rtol) for v, n in sizes.items()}
            worst = max(errors, key=lambda variable: errors[variable].max())
            row = task.readings.name(task.start + int(errors[worst].argmax()))
            return Judgement(float(errors[worst].max()), f"the posterior of {worst!r} in {row}")

        found, _, error, method = converge(task, collect, judge, *self)
        if heavy := [v for v, rows in found.items() if np.isinf(rows).any()]:
            warnings.warn(
                f"at some steps {offenders(heavy)} has tails so heavy that its moments may not "
                "exist. Its mean is NaN there and its std infinite; use its quantiles",
                GraphIRLWarning,
                stacklevel=3,
            )
        names = {v: STATISTICS if own is None else own.tolist() for v, own in kinds.items()}
        table = pd.DataFrame(
            np.hstack([found[v][:, : len(own)] for v, own in names.items()]),
            task.readings.labels(task.stop)[task.start :],
            _two_levels(names),
        )
        table.attrs.update(error=error, method=method)
        return table

    def posteriors(self, task: Task) -> dict[Hashable, Any]:
        """Those at the task's one step."""
        kinds, rtol, known = task.slices.kinds, self.rtol, task.readings.at(task.start).points
        wanted = [variable for variable in task.wanted if variable not in known]

        def collect(sweep: Sweep) -> Outcome:
            return dict(sweep)[task.start]

        def compared(variable: Hashable, *outcomes: Outcome) -> tuple[Any, float]:
            if (states := kinds[variable]) is None:
                fine, coarse = (finding_of(outcome, variable) for outcome in outcomes)
                found = judged(fine, coarse, SAFETY, rtol, 0)
                return found, found.error
            new, old = (figures(own, variable, len(states), rtol)[None] for own in outcomes)
            return new, float(errors_of(new, old, True, rtol)[0])

        def judge(*outcomes: Outcome) -> Judgement:
            found = [
                Judgement(compared(v, *outcomes)[1], f"the posterior of {v!r}") for v in wanted
            ]
            return max(found, default=Judgement(0.0, "the answer"))

        fine, coarse, worst, method = converge(task, collect, judge, *self)
        posteriors = {}
        for variable in wanted:
            found, error = compared(variable, fine, coarse)
            error = worst if worst > rtol else error
            if (states := kinds[variable]) is None:
                sliver = _SLIVER * found.posterior().unchecked().std()
                tails = _Tails(self, task._replace(wanted=[variable]), sliver)
                posteriors[variable] = found._replace(error=error).posterior(method, tails)
            else:
                chances = Probabilities(states, found)
                posteriors[variable] = labelled(variable, chances, error, method)
        return posteriors

    def scores(self, task: Task) -> tuple[np.ndarray, float, str]:
        """Each step's log-likelihood, with the error and the method."""

        def collect(sweep: Sweep) -> np.ndarray:
            return np.fromiter((outcome.log_likelihood for _, outcome in sweep), float, task.stop)

        def judge(fine: np.ndarray, coarse: np.ndarray) -> Judgement:
            gaps = fine - coarse
            gap = max(np.abs(gaps).max(), np.abs(np.cumsum(gaps)).max())
            return Judgement(SAFETY * float(gap), "the likelihood")

        logs, _, error, method = converge(task, collect, judge, *self)
        return logs, error, method


class _Tails(NamedTuple):
    """Answers for a density beyond what it resolves, by taking that tail as one more reading."""

    answers: Answers
    task: Task
    sliver: float

    def chance(self, low: float, high: float) -> float:
        task, answers = self.task, self.answers._replace(rtol=self.answers.rtol / 2)
        if (more := task.readings.within(task.start, task.wanted[0], low, high)) is None:
            return 0.0
        whole = Task(task.slices, task.readings, (), 0, task.n_steps)
        try:
            logs = answers.scores(whole._replace(readings=more))[0]
        except DataError:  # the other readings were possible, so it is this one that is not
            return 0.0
        return float(np.exp(logs.sum() - answers.scores(whole)[0].sum()))

    def given(self, low: float, high: float) -> Posterior:
        task, (variable,) = self.task, self.task.wanted
        more = task.readings.within(task.start, variable, low, high)
        assert more is not None  # its chance is asked first
        posterior: Posterior = self.answers.posteriors(task._replace(readings=more))[variable]
        return posterior

    def density_at(self, x: float) -> float:
        return self.chance(x - self.sliver / 2, x + self.sliver / 2) / self.sliver


def _two_levels(names: Mapping[Hashable, Sequence[Hashable]]) -> pd.MultiIndex:
    """Columns in the model's order. The labels are objects, so that False stays apart from 0."""
    seconds = {label: None for own in names.values() for label in own}
    places = {label: place for place, label in enumerate(seconds)}
    return pd.MultiIndex(
        [label_index(names), pd.Index(list(seconds), dtype=object, tupleize_cols=False)],
        [
            [number for number, own in enumerate(names.values()) for _ in own],
            [places[label] for own in names.values() for label in own],
        ],
        names=["variable", None],
    )
