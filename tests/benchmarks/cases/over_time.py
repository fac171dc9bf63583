"""Networks over time: against a Kalman filter, against a particle filter, and as they lengthen.

All times are CPU times. Errors are in posterior deviations.
"""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from cases.reliability import RTOL, cpu
from measure import case, verdict

SHAPE, SCALE, SENSOR = 2.0, 0.05, 0.15
LEVELS = np.array([0.05, 0.5, 0.95])


@case("kalman", is_long=True)
def kalman_filter():
    """1,000 steps with a fifth of the readings missing: the worst figure at the worst step."""
    from support.over_time import gap_to_gaussian, kalman, simulate, trend, walk

    for name, (model, system) in {
        "a stable level": walk(memory=0.9),
        "a random walk": walk(),
        "a drift of 2 a step, from a vague prior": walk(prior=1000, noise=0.3, drift=2),
        "a level with a wandering slope": trend(),
    }.items():
        readings = simulate(system, 1000, seed=7, gaps=0.2)
        *answers, scores = kalman(system, readings["y"].to_numpy())
        for method, (means, deviations) in zip(("filter", "smooth"), answers, strict=True):
            table, seconds = cpu(partial(getattr(model, method), readings))
            gap = max(
                gap_to_gaussian(table[variable], mean, deviation)
                for variable, mean, deviation in zip("xv", means.T, deviations.T, strict=False)
            )
            yield f"{name}, {method}: {gap:.2%} (target 1%, {verdict(gap < 0.01)}), {seconds:.0f} s"
        gap = model.log_likelihood(readings).sum() - scores.sum()
        yield f"{name}, log-likelihood: off by {abs(gap):.0e}"


def particle_filter(y, n, rng):
    """The bootstrap filter, resampled systematically when half its particles are spent.

    Returns means, deviations and quantiles as (step, figure). A histogram spares it a sort.
    """
    x, weights, rows = rng.gamma(20, SCALE, n), np.full(n, 1 / n), []
    for value in y:
        if not np.isnan(value):
            weights *= np.exp(-0.5 * (np.log(x / value) / SENSOR) ** 2)
            weights /= weights.sum()
        mean, low, width = weights @ x, x.min(), np.ptp(x) / 999
        below = np.cumsum(np.bincount(((x - low) / width).astype(np.intp), weights))
        quantiles = low + width * np.interp(LEVELS, below, np.arange(len(below)) + 1)
        rows.append([mean, np.sqrt(weights @ (x - mean) ** 2), *quantiles])
        if weights @ weights > 2 / n:
            passed = (n * np.cumsum(weights) + rng.random()).astype(np.intp)
            x = np.repeat(x, np.diff(passed, prepend=0))
            weights = np.full(len(x), 1 / len(x))
        x += rng.gamma(SHAPE, SCALE, len(x))
    return np.array(rows)


@case("particles")
def particles():
    """Gamma deterioration with a lognormal gauge, over 100 steps, against a particle filter.

    The truth is a lattice of 60,000 points. A particle filter's error falls as the root of its
    size, so the time of the larger one is scaled to the error in question.
    """
    from scipy import stats

    from support.over_time import corrosion, lattice_filter

    rng, model = np.random.default_rng(0), corrosion(SHAPE, SCALE, SENSOR)
    for seed in range(3):
        readings = model.sample(100, seed=seed)[["y"]].mask(rng.random((100, 1)) < 0.2)
        y = readings["y"].to_numpy()
        truth, _ = lattice_filter(
            stats.gamma(20, scale=SCALE),
            stats.gamma(SHAPE, scale=SCALE),
            lambda value, x: stats.lognorm.pdf(value, SENSOR, scale=x),
            y,
            np.linspace(0.001, 18, 60_000),
        )
        table, ours = cpu(partial(model.filter, readings, "depth"))
        error = (np.abs(table.to_numpy() - truth) / truth[:, 1:2]).max()
        yield f"history {seed}: graphirl is off by {error:.2%} at worst, in {ours:.1f} s"
        for n in 20_000, 500_000:
            found, seconds = cpu(partial(particle_filter, y, n, rng))
            theirs = (np.abs(found - truth) / truth[:, 1:2]).max()
            yield f"  {n:,} particles are off by {theirs:.2%}, in {seconds:.1f} s"
        equal, allowed = (seconds * (theirs / goal) ** 2 / ours for goal in (error, RTOL))
        yield (
            f"  at equal error they take {equal:.0f}× as long ({verdict(equal > 1)}), and "
            f"{allowed:.1f}× to be within {RTOL:.0%}"
        )


@case("steps")
def steps():
    """Time and memory as the history lengthens, and the size of a saved model."""
    import graphirl

    from support.over_time import simulate, walk

    model, system = walk(drift=1)
    model.filter(simulate(system, 3))
    for n in 200, 1000:
        readings = simulate(system, n, gaps=0.2)
        seconds = cpu(partial(model.filter, readings))[1]
        tracemalloc.start()
        model.marginals(readings)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield f"{n:,} steps: {1e3 * seconds / n:.1f} ms a step, at most {peak / 1e6:.1f} MB"
    with tempfile.TemporaryDirectory() as folder:
        graphirl.save(model, path := Path(folder, "walk.graphirl"))
        yield f"built in {cpu(walk)[1]:.2f} s, saved in {path.stat().st_size:,} bytes"
