"""Error against time for posterior moments in Lauritzen's (1992) waste incinerator network.

The queries are the published one and others on the same variables, drawn from the network. A
query's error is the worst over the hidden continuous variables' means and deviations, as a share
of the exact deviation; a method's is the median over queries. Set GRAPHIRL_PICTURES to a folder
to have the plot saved there.
"""

import json
import os
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from cases.inference import agrum_posteriors, lazy_propagation, race
from measure import PUBLIC_DATA, case, timed, verdict

HIDDEN, N_QUERIES = ("E", "D", "Min", "Mout"), 9
TOLS, BINS, DRAWS = (1e-2, 3e-3, 1e-3), (16, 32, 64, 128), (10**3, 10**4, 10**5, 10**6)


def gaussians(spec):
    """For each combination of discrete states: it, its chance, the means and the covariance."""
    names = list(spec["continuous"])
    for states in product(*spec["discrete"].values()):
        given = dict(zip(spec["discrete"], states, strict=True))
        nodes = spec["continuous"].values()
        intercepts, variances = np.transpose([parameters(node, given) for node in nodes])
        slopes = [[node["weights"].get(name, 0) for name in names] for node in nodes]
        spread = np.linalg.inv(np.eye(len(names)) - slopes)
        chance = np.prod([spec["discrete"][name][state] for name, state in given.items()])
        yield given, chance, spread @ intercepts, spread * variances @ spread.T


def parameters(node, states):
    return node["intercept_variance"][",".join(states[name] for name in node["given"])]


def moments(values, weights, variances=0.0):
    mean = weights @ values / weights.sum()
    return mean, np.sqrt(weights @ ((values - mean) ** 2 + variances) / weights.sum())


def exact(spec, evidence):
    """Condition each Gaussian of the mixture in closed form."""
    from scipy import stats

    names, parts = list(spec["continuous"]), []
    seen = [n for n, name in enumerate(names) if name in evidence]
    values = np.array([evidence[names[n]] for n in seen])
    for given, chance, mean, covariance in gaussians(spec):
        if all(evidence.get(name, state) == state for name, state in given.items()):
            among_seen = covariance[np.ix_(seen, seen)]
            gain = np.linalg.solve(among_seen, covariance[seen]).T
            weight = chance * stats.multivariate_normal.pdf(values, mean[seen], among_seen)
            left = np.diag(covariance - gain @ covariance[seen])
            parts.append((weight, mean + gain @ (values - mean[seen]), left))
    weights, means, variances = map(np.array, zip(*parts, strict=True))
    return [moments(means[:, n], weights, variances[:, n]) for n in map(names.index, HIDDEN)]


def with_graphirl(graph, tol, refine):
    from graphirl import bn

    net = bn.HybridNetwork(graph, tol=tol)

    def answer(evidence):
        found = net.marginals(evidence, refine=refine)
        return [(found[name].mean(), found[name].std()) for name in HIDDEN]

    return answer


def best_bins(spec, name, n_bins):
    """Edges as dense as the cube root of the prior, which quantises best; and each bin's mean."""
    from scipy import stats

    n = list(spec["continuous"]).index(name)
    chances, means, deviations = np.transpose(
        [(chance, mean[n], spread[n, n] ** 0.5) for _, chance, mean, spread in gaussians(spec)]
    )
    grid = np.linspace(min(means - 6 * deviations), max(means + 6 * deviations), 100_000)
    density = stats.norm.pdf(grid[:, None], means, deviations) @ chances
    shares = np.cumsum(np.cbrt(density))
    cuts = np.interp(np.arange(1, n_bins) / n_bins, shares / shares[-1], grid)
    bins = np.searchsorted(cuts, grid)
    centres = np.bincount(bins, density * grid) / np.bincount(bins, density)
    return np.array([-np.inf, *cuts, np.inf]), centres


def with_agrum(spec, n_bins):
    from scipy.special import ndtr

    discrete, edges, centres = spec["discrete"], {}, {}
    tables = [([name], np.array(list(chances.values()))) for name, chances in discrete.items()]
    for name, node in spec["continuous"].items():
        # The observed variables are leaves, whose bins cost next to nothing.
        edges[name], centres[name] = best_bins(spec, name, n_bins if name in HIDDEN else 2000)
        shift = sum(np.ix_(*(w * centres[parent] for parent, w in node["weights"].items())))
        slices = []
        for states in product(*(discrete[parent] for parent in node["given"])):
            intercept, variance = parameters(node, dict(zip(node["given"], states, strict=True)))
            below = ndtr(np.subtract.outer(edges[name], intercept + shift) / variance**0.5)
            slices.append(np.diff(below, axis=0))
        tables.append(([name, *node["given"], *node["weights"]], np.stack(slices, axis=1)))
    labels = {name: list(chances) for name, chances in discrete.items()}
    labels |= {name: [f"bin {n}" for n in range(len(centres[name]))] for name in edges}
    engine = lazy_propagation(
        labels, [(on, table.reshape([len(labels[v]) for v in on])) for on, table in tables]
    )
    engine.setTargets(set(HIDDEN))

    def answer(evidence):
        binned = {
            name: int(np.searchsorted(edges[name], value)) - 1 if name in edges else value
            for name, value in evidence.items()
        }
        found = agrum_posteriors(engine, HIDDEN, binned)
        return [moments(centres[name], found[name].toarray()) for name in HIDDEN]

    return answer


def with_weighting(spec, n):
    """Likelihood weighting on the true Gaussians, a whole column of draws at a time."""
    rng, discrete = np.random.default_rng(0), spec["discrete"]

    def answer(evidence):
        values, log_weights = {}, np.zeros(n)
        for name, chances in discrete.items():  # all are binary roots
            first, chance = next(iter(chances.items()))
            is_second = evidence[name] != first if name in evidence else rng.random(n) > chance
            values[name] = 1 * is_second
        for name, node in spec["continuous"].items():
            keys = map(",".join, product(*(discrete[parent] for parent in node["given"])))
            intercepts, variances = np.transpose([node["intercept_variance"][key] for key in keys])
            row = sum(values[parent] << k for k, parent in enumerate(reversed(node["given"])))
            mean = intercepts[row] + sum(w * values[p] for p, w in node["weights"].items())
            deviation = np.sqrt(variances)[row]
            if name in evidence:
                values[name] = evidence[name]
                log_weights -= ((evidence[name] - mean) / deviation) ** 2 / 2 + np.log(deviation)
            else:
                values[name] = mean + deviation * rng.standard_normal(n)
        weights = np.exp(log_weights - log_weights.max())
        return [moments(values[name], weights) for name in HIDDEN]

    return answer


def compared(seconds, error, curve):
    """Word a peer's time at the same error, interpolated on log scales."""
    times, errors = np.array(sorted(curve, key=lambda point: point[1])).T
    ratio = np.exp(np.interp(np.log(error), np.log(errors), np.log(times))) / seconds
    bound = "over " if error < errors[0] else "under " if error > errors[-1] else ""
    return f"{bound}{ratio:.3g}× ({verdict(ratio > 1)})"


def draw(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.4), layout="constrained")
    ax = figure.subplots()
    for (method, points), marker in zip(curves.items(), "oDs^", strict=True):
        places = [(seconds * 1e3, error * 100) for seconds, error in points.values()]
        ax.loglog(*zip(*places, strict=True), marker=marker, label=method)
        if method == "graphirl":
            continue  # its settings are those of the unchecked points beside it
        offset, side = ((6, 3), "left") if "pyAgrum" in method else ((-6, -9), "right")
        for setting, place in zip(points, places, strict=True):
            ax.annotate(setting, place, offset, textcoords="offset points", fontsize=8, ha=side)
    ax.set(xlabel="time per query (ms)", ylabel="error (% of the exact deviation)")
    ax.set_title("Posterior means and deviations, waste incinerator network")
    ax.margins(x=0.2, y=0.08)
    ax.grid(alpha=0.3)
    ax.legend()
    figure.savefig(path, dpi=130)


@case("waste")
def waste():
    """Posterior moments on the waste network: error against time."""
    from graphirl import bn

    from support.networks import waste_graph

    warnings.filterwarnings("ignore", ".*is coarse")  # as a loose tol is meant to be
    spec = json.loads((PUBLIC_DATA / "networks" / "waste.json").read_text())
    graph, published = waste_graph(PUBLIC_DATA)
    drawn = bn.HybridNetwork(graph).sample(N_QUERIES - 1, seed=1)[list(published["evidence"])]
    queries = [published["evidence"], *drawn.to_dict("records")]
    truth = np.array([exact(spec, evidence) for evidence in queries])  # (query, variable, moment)
    np.testing.assert_allclose(
        truth[0], [published["posterior_mean_sd"][name] for name in HIDDEN], atol=0.005
    )
    methods = {
        name: {f"tol {tol:g}": partial(with_graphirl, graph, tol, refine) for tol in TOLS}
        for name, refine in (("graphirl", True), ("graphirl, unchecked", False))
    }
    ours = list(methods)
    methods |= {
        "pyAgrum, discretised": {f"{n} bins": partial(with_agrum, spec, n) for n in BINS},
        "likelihood weighting": {f"{n:,} draws": partial(with_weighting, spec, n) for n in DRAWS},
    }
    curves = {method: {} for method in methods}
    for method, settings in methods.items():
        for setting, prepare in settings.items():
            answer, preparation = timed(prepare)
            [(found, seconds)] = race(queries, answer)
            error = np.median((np.abs(found - truth) / truth[:, :, 1:]).max(axis=(1, 2)))
            curves[method][setting] = seconds, error
            yield (
                f"{method}, {setting}: error {error:.3%} in {seconds * 1e3:.2f} ms, "
                f"after {preparation:.2f} s to prepare"
            )
        assert error < 0.05, f"{method} does not approach the exact answer"
    peers = [method for method in curves if method not in ours]
    for method in ours:
        for setting, point in curves[method].items():
            ratios = (f"{peer} {compared(*point, curves[peer].values())}" for peer in peers)
            yield f"time to match {method}, {setting} (target over 1×): {'; '.join(ratios)}"
    if folder := os.environ.get("GRAPHIRL_PICTURES"):
        draw(curves, Path(folder) / "waste.png")
