"""Models over time, and their answers by methods that share no code with the product."""

from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import fftconvolve

from graphirl import bn


def graph_of(arcs="", **distributions):
    """Arcs are written "a>b c>b". Text stands for a continuous variable's formula."""
    graph = nx.DiGraph([arc.split(">") for arc in arcs.split()])
    for name, given in distributions.items():
        graph.add_node(name, distribution=bn.Continuous(given) if isinstance(given, str) else given)
    return graph


def walk(prior=1.0, noise=1.0, sensor=1.0, drift=0.0, memory=1.0):
    """A model of x with readings y, and the same as arguments of `kalman`."""
    step = f"norm({memory} * x_prev + {drift}, {noise})"
    model = bn.DynamicNetwork(
        graph_of(x=f"norm(0, {prior})"), graph_of("x_prev>x x>y", x=step, y=f"norm(x, {sensor})")
    )
    return model, ([prior], [[memory]], [drift], [noise], sensor)


def trend(priors=(10.0, 1.0), noises=(0.5, 0.1), sensor=1.0):
    """A level x whose slope v wanders too, or is a constant if it has no noise."""
    first = graph_of(x=f"norm(0, {priors[0]})", v=f"norm(0, {priors[1]})")
    v = "v_prev" if noises[1] else "v"
    x = f"norm(x_prev + {v}, {noises[0]})" if noises[0] else bn.Deterministic(f"x_prev + {v}")
    later = graph_of(f"x_prev>x {v}>x x>y", x=x, y=f"norm(x, {sensor})")
    if noises[1]:
        later.update(graph_of("v_prev>v", v=f"norm(v_prev, {noises[1]})"))
    return bn.DynamicNetwork(first, later), (priors, [[1, 1], [0, 1]], [0, 0], noises, sensor)


def simulate(system, n, seed=0, gaps=0.0):
    priors, matrix, drift, noises, sensor = system
    rng = np.random.default_rng(seed)
    state, y = rng.normal(0, priors), np.empty(n)
    for step in range(n):
        y[step] = rng.normal(state[0], sensor)
        state = rng.normal(np.dot(matrix, state) + drift, noises)
    return pd.DataFrame({"y": np.where(rng.random(n) < gaps, np.nan, y)})


def kalman(system, y):
    """Filtered and smoothed (means, deviations) as (step, variable), and each step's score."""
    priors, matrix, drift, noises, sensor = map(np.array, system)
    mean, cov = np.zeros(len(priors)), np.diag(priors**2.0)
    predicted, filtered, scores = [], [], np.zeros(len(y))
    for step, value in enumerate(y):
        predicted.append((mean, cov))
        if not np.isnan(value):
            variance = cov[0, 0] + sensor**2
            scores[step] = stats.norm.logpdf(value, mean[0], variance**0.5)
            gain = cov[0] / variance
            rest = np.eye(len(mean)) - np.outer(gain, np.eye(len(mean))[0])
            mean = mean + gain * (value - mean[0])
            cov = rest @ cov @ rest.T + sensor**2 * np.outer(gain, gain)
        filtered.append((mean, cov))
        mean, cov = matrix @ mean + drift, matrix @ cov @ matrix.T + np.diag(noises**2.0)
    smoothed = [filtered[-1]]
    for (mean, cov), (ahead, spread) in zip(filtered[-2::-1], predicted[:0:-1], strict=True):
        gain, (later, later_cov) = np.linalg.solve(spread, matrix @ cov).T, smoothed[-1]
        rest = np.eye(len(mean)) - gain @ matrix
        cov = rest @ cov @ rest.T + gain @ (np.diag(noises**2.0) + later_cov) @ gain.T
        smoothed.append((mean + gain @ (later - ahead), cov))

    def moments(pairs):
        return np.array([m for m, _ in pairs]), np.sqrt([np.diag(c) for _, c in pairs])

    return moments(filtered), moments(smoothed[::-1]), scores


def gap_to_gaussian(table, means, deviations):
    """The largest error of one variable's figures, in deviations."""
    z = stats.norm.ppf(0.95)
    right = np.column_stack(
        [means, deviations, means - z * deviations, means, means + z * deviations]
    )
    return (np.abs(table.to_numpy() - right) / deviations[:, None]).max()


def switching(chance=0.1, jump=3.0, noises=(0.3, 1.0), sensor=0.5):
    """A walk whose drift and noise follow a regime, and its smoother, which lists every history."""
    moves = np.array([[1 - chance, chance], [0.3, 0.7]])
    x = f"norm(x_prev + {jump} * mode, {noises[1]} if mode == 1 else {noises[0]})"
    model = bn.DynamicNetwork(
        graph_of(x="norm(0, 1)", mode=bn.Discrete([0, 1], [1, 0])),
        graph_of(
            "mode_prev>mode x_prev>x mode>x x>y",
            mode=bn.Discrete([0, 1], moves),
            x=x,
            y=f"norm(x, {sensor})",
        ),
    )

    def smoother(y):
        logs, rows = [], []
        seen = ~np.isnan(y)
        for later in product([0, 1], repeat=len(y) - 1):
            modes = np.array([0, *later])
            mean = np.cumsum(jump * modes)
            variances = np.cumsum(np.r_[1, np.array(noises)[modes[1:]] ** 2])
            cov = np.minimum.outer(variances, variances)
            of_y = cov[seen][:, seen] + sensor**2 * np.eye(seen.sum())
            gain = np.linalg.solve(of_y, cov[seen]).T
            prior = np.log(moves[modes[:-1], modes[1:]]).sum()
            logs.append(prior + stats.multivariate_normal(mean[seen], of_y).logpdf(y[seen]))
            mean = mean + gain @ (y - mean)[seen]
            rows.append([modes, mean, np.diag(cov - gain @ cov[seen]) + mean**2])
        total = np.logaddexp.reduce(logs)
        mode, mean, square = np.tensordot(np.exp(np.array(logs) - total), rows, 1)
        return mode, mean, np.sqrt(square - mean**2), total

    return model, smoother


def corrosion(shape=2.0, scale=0.05, sensor=0.15, limit=10):
    """A depth that grows by gamma steps, and is read with a lognormal error."""
    return bn.DynamicNetwork(
        graph_of(depth=f"gamma(20, scale={scale})"),
        graph_of(
            "depth_prev>depth depth>y depth>failed",
            depth=f"gamma({shape}, loc=depth_prev, scale={scale})",
            y=f"lognorm({sensor}, scale=depth)",
            failed=bn.Deterministic(f"depth > {limit}"),
        ),
    )


def lattice_filter(first, step, likelihood, y, x):
    """Filter a walk with any steps on the fine, even points x.

    Returns the mean, deviation and three quantiles as (step, figure), and each step's score.
    """
    width, n = x[1] - x[0], len(x)
    masses = np.diff(first.cdf(np.append(x, x[-1] + width) - width / 2))
    kernel = np.diff(step.cdf((np.arange(1 - n, n + 1) - 0.5) * width))
    rows, scores = [], []
    for value in y:
        weights = masses if np.isnan(value) else masses * likelihood(value, x)
        masses = weights / weights.sum()
        mean = masses @ x
        quantiles = np.interp([0.05, 0.5, 0.95], np.cumsum(masses), x + width / 2)
        rows.append([mean, np.sqrt(masses @ (x - mean) ** 2), *quantiles])
        scores.append(np.log(weights.sum()))
        masses = fftconvolve(masses, kernel)[n - 1 : 2 * n - 1].clip(0)
    return np.array(rows), np.array(scores)
