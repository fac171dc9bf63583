"""The paper's Algorithm 1: sweep through the variational updates until the free energy settles.

A run stops when a sweep changes the free energy by less than `tol` of its size, and α and β by
less than 100 `tol` of theirs: they go on drifting well after the free energy looks flat.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from graphirl._progress import progress_bar
from graphirl.irl import _vb_kernels as kernels
from graphirl.irl._task import Estimate, Task, history_frame
from graphirl.irl._vb_kernels import HYPERPRIOR, Gaussian
from graphirl.lmdp._choices import Choices

_START_SPREAD = 0.1


class Sweep(NamedTuple):
    """The variational posterior after one sweep. `record` is its row of the history."""

    values: Gaussian
    weights: Gaussian
    record: dict[str, float]


def estimate(task: Task) -> Estimate:
    rng = np.random.default_rng(task.seed)
    runs = [_run(task, rng) for _ in range(task.restarts)]
    runs.sort(key=lambda run: run.histories[0].free_energy.iloc[-1])
    return replace(runs[0], histories=tuple(run.histories[0] for run in runs))


def sweeps(
    choices: Choices, gamma: float, log_passive: np.ndarray | None, rng: np.random.Generator
) -> Iterator[Sweep]:
    """Sweep for ever from a random start, with the weights fixed if `log_passive` is given."""
    values = _random_start(choices.shape, rng)
    if log_passive is None:
        weights = _random_start((choices.n_edges,), rng)
    else:
        weights = Gaussian(-log_passive, np.zeros(choices.n_edges))
    alpha = beta = kernels.Gamma(1.0, 1.0)
    logits = kernels.logit_moments(choices, gamma, values, weights)
    eta = choices.rows.log_sum_exp(logits.mean)
    lam = kernels.curvature(kernels.update_xi(choices, logits, eta))
    while True:
        values = kernels.update_values(choices, gamma, weights.mean, eta, lam, alpha.mean)
        alpha = kernels.update_precision(values, HYPERPRIOR)
        divergence = kernels.divergence_from_prior(values, alpha, HYPERPRIOR)
        precisions = {"alpha": alpha.mean}
        if log_passive is None:
            weights = kernels.update_weights(choices, gamma, values.mean, eta, lam, beta.mean)
            beta = kernels.update_precision(weights, HYPERPRIOR)
            divergence += kernels.divergence_from_prior(weights, beta, HYPERPRIOR)
            precisions["beta"] = beta.mean
        logits = kernels.logit_moments(choices, gamma, values, weights)
        xi = kernels.update_xi(choices, logits, eta)
        lam = kernels.curvature(xi)
        eta = kernels.update_eta(choices, logits, lam)
        free_energy = divergence - kernels.expected_log_bound(choices, logits, eta, xi, lam)
        yield Sweep(values, weights, {"free_energy": free_energy, **precisions})


def _random_start(shape: tuple[int, ...], rng: np.random.Generator) -> Gaussian:
    return Gaussian(rng.normal(0.0, _START_SPREAD, shape), np.full(shape, _START_SPREAD**2))


def _run(task: Task, rng: np.random.Generator) -> Estimate:
    records: list[dict[str, float]] = []
    converged = False
    with progress_bar("variational Bayes", task.progress) as bar:
        for sweep in islice(sweeps(task.choices, task.gamma, task.log_passive, rng), task.max_iter):
            records.append(sweep.record)
            bar.update()
            if converged := len(records) > 1 and _is_settled(records[-2], records[-1], task.tol):
                break
    return Estimate(
        sweep.values.mean,
        -sweep.weights.mean,
        converged=converged,
        histories=(history_frame(records),),
        hyperparameters={name: sweep.record[name] for name in list(sweep.record)[1:]},
        posterior={
            "value_std": np.sqrt(sweep.values.variance),
            "weight_mean": sweep.weights.mean,
            "weight_std": np.sqrt(sweep.weights.variance),
        },
    )


def _is_settled(before: dict[str, float], after: dict[str, float], tol: float) -> bool:
    return all(
        abs(size - before[name]) < abs(size) * (tol if name == "free_energy" else 100 * tol)
        for name, size in after.items()
    )
