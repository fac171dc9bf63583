"""Questions that tables alone get badly wrong, each with an answer that shares no code with ours.

`LISTED` holds fixed cases. `generated(seed)` makes one more of the same kinds.
"""

from collections.abc import Callable
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy import integrate, special, stats

from graphirl import bn

BELOW_ZERO = bn.Interval(high=0)


class Case(NamedTuple):
    """`ask` takes the network. Each number that it gives must be within `slack` of `exact`'s."""

    name: str
    graph: nx.DiGraph
    ask: Callable
    exact: list
    slack: list

    def miss(self, found):
        """The worst error, as a multiple of what is allowed."""
        return float(np.max(np.abs(np.subtract(found, self.exact)) / self.slack))


def model(**nodes):
    """Each node is a distribution or, with parents, (distribution, parent, …)."""
    graph = nx.DiGraph()
    for name, node in nodes.items():
        given, *parents = node if isinstance(node, tuple) else (node,)
        is_ours = type(given).__module__.startswith("graphirl.bn")
        graph.add_node(name, distribution=given if is_ours else bn.Continuous(given))
        graph.add_edges_from((parent, name) for parent in parents)
    return graph


def flag(function):
    return bn.Discrete([False, True], lambda p: [1 - 1.0 * function(p), function(p)])


def chance(name, graph, ask, exact):
    return Case(name, graph, lambda net: [ask(net)], [exact], [0.05 * exact])


def state(name, graph, variable, exact, evidence=None):
    return chance(name, graph, lambda net: net.query(variable, evidence).iloc[1], exact)


def moments(name, graph, variable, evidence, mean, deviation):
    def ask(net):
        posterior = net.query(variable, evidence)
        return [posterior.mean(), posterior.std()]

    return Case(name, graph, ask, [mean, deviation], [0.05 * deviation] * 2)


def hermite(n=60):
    nodes, weights = np.polynomial.hermite_e.hermegauss(n)
    return nodes, weights / weights.sum()


def sum_of_normals(n, beta, as_formula):
    names = [f"x{i}" for i in range(n)]
    limit = beta * n**0.5
    fails = flag(lambda p: sum(p.values()) > limit)
    if as_formula:
        fails = bn.Deterministic(f"{' + '.join(names)} > {limit}")
    graph = model(**dict.fromkeys(names, stats.norm()), fails=(fails, *names))
    kind = "formula" if as_formula else "function"
    return state(f"sum of {n} normals, as a {kind}", graph, "fails", stats.norm.sf(beta))


def beam(as_formula):
    fails = flag(lambda p: p["a"] * p["b"] * p["c"] - p["d"] - p["e"] - p["q"] < 0)
    graph = model(
        a=stats.lognorm(0.05),
        b=stats.lognorm(0.08, scale=330),
        c=stats.norm(1, 0.05),
        d=stats.norm(50, 5),
        e=stats.norm(30, 6),
        q=stats.gumbel_r(60, 12),
        fails=(bn.Deterministic("a*b*c - d - e - q < 0") if as_formula else fails, *"abcdeq"),
    )
    z, w = hermite(40)
    ab, c, de = np.ix_(330 * np.exp(np.hypot(0.05, 0.08) * z), 1 + 0.05 * z, 80 + 61**0.5 * z)
    exact = stats.gumbel_r(60, 12).sf(ab * c - de) @ w @ w @ w
    return state(f"beam, as a {'formula' if as_formula else 'function'}", graph, "fails", exact)


def noisy_margin():
    graph = model(
        R=stats.lognorm(0.1, scale=330),
        S=stats.gumbel_r(80, 16),
        g=(lambda p: stats.norm(p["R"] - p["S"], 2), "R", "S"),
    )
    z, w = hermite()
    exact = stats.gumbel_r(80, 16).sf(330 * np.exp(0.1 * z)[:, None] + 2 * z) @ w @ w

    def ask(net):
        return [net.probability({"g": BELOW_ZERO}), net.query("g").cdf(0)]

    return Case("noisy margin", graph, ask, [exact] * 2, [0.05 * exact] * 2)


def standby(hours=24, life=10_000):
    lives = dict.fromkeys("AB", stats.expon(scale=life))
    graph = model(**lives, T=(bn.Deterministic("max(A, B)"), "A", "B"))
    exact = np.expm1(-hours / life) ** 2
    return chance(
        "two lives", graph, lambda net: net.probability({"T": bn.Interval(high=hours)}), exact
    )


def no_failures(demands=100_000, a=0.5, b=0.5):
    graph = model(p=stats.beta(a, b), clean=(flag(lambda p: (1 - p["p"]) ** demands), "p"))
    exact = stats.beta(a, b + demands)
    return moments("no failures", graph, "p", {"clean": True}, exact.mean(), exact.std())


def rare_purchase():
    graph = model(
        C=stats.norm(5, 1),
        P=(lambda p: stats.norm(20 - p["C"], 1), "C"),
        buy=(flag(lambda p: special.expit(5 - p["P"])), "P"),
    )
    z, w = hermite()
    return state("rare purchase", graph, "buy", special.expit(5 - 15 - 2**0.5 * z) @ w)


def vague_mean(n=20, prior=1000.0, noise=1.0, centre=37.0, seed=0):
    data = centre + noise * np.random.default_rng(seed).normal(size=n)
    reading = (lambda p: stats.norm(p["mu"], noise), "mu")
    graph = model(mu=stats.norm(0, prior), **{f"y{i}": reading for i in range(n)})
    precision = prior**-2 + n / noise**2
    evidence = {f"y{i}": y for i, y in enumerate(data)}
    mean = data.sum() / noise**2 / precision
    return moments("mean of readings", graph, "mu", evidence, mean, precision**-0.5)


def random_walk(n=20, prior=1000.0, step=1.0, noise=1.0, jump=0.0, seed=0):
    rng = np.random.default_rng(seed)
    data = prior * rng.normal() + np.cumsum(step * rng.normal(size=n)) + noise * rng.normal(size=n)
    data[n // 2 :] += jump * np.hypot(step, noise)
    nodes, mean, variance = {}, 0.0, prior**2 - step**2
    for t, y in enumerate(data):
        walk = (lambda p, t=t: stats.norm(p[f"x{t - 1}"], step), f"x{t - 1}")
        nodes[f"x{t}"] = walk if t else stats.norm(0, prior)
        nodes[f"y{t}"] = (lambda p, t=t: stats.norm(p[f"x{t}"], noise), f"x{t}")
        gain = (variance + step**2) / (variance + step**2 + noise**2)
        mean, variance = mean + gain * (y - mean), gain * noise**2
    evidence = {f"y{t}": y for t, y in enumerate(data)}
    return moments("random walk", model(**nodes), f"x{n - 1}", evidence, mean, variance**0.5)


def regression(n=30, prior=100.0, noise=1.0, offset=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = offset + rng.normal(size=n)
    y = 3 - 2 * x + noise * rng.normal(size=n)
    rows = {
        f"y{i}": (lambda p, i=i: stats.norm(p["a"] + p["b"] * x[i], noise), "a", "b")
        for i in range(n)
    }
    design = np.column_stack([np.ones(n), x]) / noise
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / prior**2)
    mean = covariance @ design.T @ y / noise
    graph = model(a=stats.norm(0, prior), b=stats.norm(0, prior), **rows)
    return moments(
        "regression", graph, "b", dict(zip(rows, y, strict=True)), mean[1], covariance[1, 1] ** 0.5
    )


def ten_lognormals():
    parts = {f"x{i}": stats.lognorm(0.2 + 0.06 * i, scale=10 + 5 * i) for i in range(10)}
    graph = model(**parts, total=(bn.Deterministic(" + ".join(parts)), *parts))
    edges = 0.05 * (np.arange(2**17 + 1) - 0.5)
    transform = np.prod([np.fft.rfft(np.diff(part.cdf(edges))) for part in parts.values()], axis=0)
    exact = np.interp(0.995, np.cumsum(np.fft.irfft(transform)), edges[1:])
    return Case(
        "ten lognormals",
        graph,
        lambda net: [net.query("total").ppf(0.995)],
        [exact],
        [0.005 * exact],
    )


def compound_losses():
    graph = model(total=bn.CompoundSum(stats.poisson(3), stats.lognorm(1)))
    loss = np.diff(stats.lognorm(1).cdf(0.02 * (np.arange(3001) - 0.5)))
    total = [np.exp(3 * (loss[0] - 1))]
    for k in range(1, 3000):  # Panjer's recursion
        total.append(3 / k * (np.arange(1, k + 1) * loss[1 : k + 1]) @ total[::-1])
    exact = [
        np.exp(-3),
        *np.interp([0.995, 0.999], np.cumsum(total), 0.02 * (np.arange(3000) + 0.5)),
    ]

    def ask(net):
        return [net.probability({"total": 0}), *net.query("total").ppf([0.995, 0.999])]

    return Case("compound losses", graph, ask, exact, 0.02 * np.array(exact))


LISTED = {
    "sum of 6, function": lambda: sum_of_normals(6, 4.5, False),
    "sum of 6, formula": lambda: sum_of_normals(6, 4.5, True),
    "beam, function": lambda: beam(False),
    "beam, formula": lambda: beam(True),
    "noisy margin": noisy_margin,
    "two lives": standby,
    "no failures": no_failures,
    "rare purchase": rare_purchase,
    "vague mean": vague_mean,
    "random walk": random_walk,
    "regression": regression,
    "ten lognormals": ten_lognormals,
    "compound losses": compound_losses,
}


def spread(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _gamma_exponential(rng):
    shape, scale, n = spread(rng, 0.2, 5), spread(rng, 0.01, 1000), int(spread(rng, 2, 200))
    waits = rng.exponential(1 / (scale * shape * spread(rng, 0.01, 3)), n)
    wait = (lambda p: stats.expon(scale=1 / p["rate"]), "rate")
    graph = model(rate=stats.gamma(shape, scale=scale), **{f"t{i}": wait for i in range(n)})
    exact = stats.gamma(shape + n, scale=1 / (1 / scale + waits.sum()))
    evidence = {f"t{i}": t for i, t in enumerate(waits)}
    return moments("rate from waits", graph, "rate", evidence, exact.mean(), exact.std())


def _beta_binomial(rng):
    a, b, n = spread(rng, 0.4, 30), spread(rng, 0.4, 30), int(spread(rng, 5, 2000))
    k = int(rng.integers(n + 1) * rng.choice([0, 0.02, 1]))
    count = bn.Discrete(range(n + 1), lambda p: stats.binom(n, p["p"]))
    exact = stats.beta(a + k, b + n - k)
    graph = model(p=stats.beta(a, b), k=(count, "p"))
    return moments("beta-binomial", graph, "p", {"k": k}, exact.mean(), exact.std())


def _sensor(rng):
    """One reading, which may be very precise, or far from what the prior expects."""
    noise = spread(rng, 1e-5, 3)
    centre = rng.choice([-1, 1]) * rng.uniform(0, 14) * np.hypot(1, noise)
    return vague_mean(1, 1.0, noise, centre, rng.integers(1000))._replace(name="sensor")


def _sensors_that_disagree(rng):
    noises = np.array([spread(rng, 1e-3, 1), spread(rng, 1e-3, 1)])
    data = rng.normal() + np.array([0, rng.uniform(3, 15) * np.hypot(*noises)])
    sensors = {f"y{i}": (f"norm(x, {noises[i]})", "x") for i in range(2)}
    precision = 0.01 + (noises**-2).sum()
    graph, evidence = model(x=stats.norm(0, 10), **sensors), dict(zip(sensors, data, strict=True))
    return moments(
        "sensors that disagree",
        graph,
        "x",
        evidence,
        data @ noises**-2 / precision,
        precision**-0.5,
    )


def _observed_sum(rng):
    n, deviations = int(rng.integers(2, 6)), np.exp(rng.normal(size=5))
    parts = {f"x{i}": stats.norm(0, deviations[i]) for i in range(n)}
    total = (deviations[:n] ** 2).sum()
    seen, share = rng.uniform(0, 6) * total**0.5, deviations[0] ** 2 / total
    graph = model(**parts, s=(bn.Deterministic(" + ".join(parts)), *parts))
    return moments(
        "observed sum", graph, "x0", {"s": seen}, share * seen, deviations[0] * (1 - share) ** 0.5
    )


def _product_of_lognormals(rng):
    n, beta = int(rng.integers(2, 7)), rng.uniform(2, 5.6)
    sigmas = rng.uniform(0.05, 0.8, n)
    parts = {f"x{i}": stats.lognorm(sigma) for i, sigma in enumerate(sigmas)}
    margin = bn.Deterministic(f"{np.exp(beta * np.linalg.norm(sigmas))} - {' * '.join(parts)}")
    graph = model(**parts, g=(margin, *parts))
    return chance(
        "product of lognormals",
        graph,
        lambda net: net.probability({"g": BELOW_ZERO}),
        stats.norm.sf(beta),
    )


def _several_modes(rng):
    """A series system of independent limit states, each on one or two variables."""
    betas = rng.uniform(3, 5.3) + rng.uniform(0, 0.5, rng.integers(2, 5))
    pairs = [(f"a{i}", f"b{i}") for i in range(len(betas))]
    names = [name for pair in pairs for name in pair]
    modes = list(zip(pairs, betas * 2**0.5, strict=True))
    fails = flag(lambda p: np.any([p[a] - p[b] > limit for (a, b), limit in modes], axis=0))
    if as_formula := rng.random() < 0.5:
        fails = bn.Deterministic(" or ".join(f"{a} - {b} > {limit}" for (a, b), limit in modes))
    graph = model(**dict.fromkeys(names, stats.norm()), fails=(fails, *names))
    exact = -np.expm1(stats.norm.logcdf(betas).sum())
    return state(
        f"several modes, as a {'formula' if as_formula else 'function'}", graph, "fails", exact
    )


def _outside_a_sphere(rng):
    n, exact = int(rng.integers(2, 6)), spread(rng, 1e-8, 1e-3)
    names, limit = [f"x{i}" for i in range(n)], stats.chi2(n).isf(exact)
    fails = flag(lambda p: sum(x**2 for x in p.values()) > limit)
    if as_formula := rng.random() < 0.5:
        fails = bn.Deterministic(f"{' + '.join(f'{name}**2' for name in names)} > {limit}")
    graph = model(**dict.fromkeys(names, stats.norm()), fails=(fails, *names))
    return state(f"sphere, as a {'formula' if as_formula else 'function'}", graph, "fails", exact)


def _far_tail(rng):
    """A posterior density, asked about a tail and a quantile far from its body."""
    noise, seen, level = spread(rng, 0.05, 3), rng.normal(), spread(rng, 1e-9, 1e-3)
    graph = model(x=stats.norm(), y=(f"norm(x, {noise})", "x"))
    exact = stats.norm(seen / (1 + noise**2), noise / np.hypot(1, noise))

    def ask(net):
        posterior = net.query("x", {"y": seen})
        return [posterior.sf(exact.isf(level)), posterior.ppf(level)]

    return Case(
        "far tail", graph, ask, [level, exact.ppf(level)], [0.05 * level, 0.05 * exact.std()]
    )


def _inspected_strength(rng):
    """Failure under a Gumbel load, after a noisy measurement of a lognormal strength."""
    noise, seen, load = (
        spread(rng, 0.01, 0.2),
        rng.normal(0, 0.1),
        stats.gumbel_r(0.3, spread(rng, 0.035, 0.1)),
    )
    graph = model(
        R=stats.lognorm(0.1),
        S=load,
        m=(f"lognorm({noise}, scale=R)", "R"),
        fails=(flag(lambda p: p["S"] > p["R"]), "R", "S"),
    )
    share = 0.01 / (0.01 + noise**2)
    strength = stats.lognorm(noise * share**0.5, scale=np.exp(share * seen))
    z, w = hermite(80)
    exact = load.sf(strength.median() * np.exp(noise * share**0.5 * z)) @ w
    return state("inspected strength", graph, "fails", exact, {"m": np.exp(seen)})


def _two_roots(rng):
    """Readings of a square leave two narrow modes, whose weights the prior decides."""
    centre, root, noise = rng.uniform(-1, 1), rng.uniform(0.5, 2.5), spread(rng, 1e-3, 0.2)
    graph = model(x=stats.norm(centre, 1), y=(f"norm(x**2, {noise})", "x"))

    def mass(sign):
        ends = np.sqrt(np.maximum(root**2 + 12 * noise * np.array([-1, 1]), 0))
        joint = lambda x: stats.norm.pdf(sign * x, centre) * stats.norm.pdf(root**2, x**2, noise)  # noqa: E731
        return integrate.quad(joint, *ends, points=[root])[0]

    exact = mass(-1) / (mass(-1) + mass(1))
    return chance("two roots", graph, lambda net: net.query("x", {"y": root**2}).cdf(0), exact)


def _payment(rng):
    """An insurer's payment above a deductible, up to a limit."""
    loss = stats.lognorm(rng.uniform(0.3, 2), scale=1000)
    floor, cap = loss.ppf(rng.uniform(0.05, 0.9)), loss.isf(spread(rng, 1e-6, 0.02))
    graph = model(x=loss, pay=(bn.Deterministic(f"min(max(x - {floor}, 0), {cap - floor})"), "x"))
    mean = integrate.quad(lambda t: np.exp(t) * loss.sf(np.exp(t)), np.log(floor), np.log(cap))[0]
    exact = np.array([loss.cdf(floor), loss.sf(cap), mean])

    def ask(net):
        pay = net.query("pay")
        return [pay.cdf(0), net.probability({"pay": cap - floor}), pay.mean()]

    return Case("payment", graph, ask, exact, 0.05 * exact)


KINDS = [
    lambda r: vague_mean(
        int(spread(r, 2, 300)),
        spread(r, 10, 1e6),
        spread(r, 0.01, 5),
        r.normal(0, 20),
        r.integers(1000),
    ),
    lambda r: random_walk(
        int(r.integers(3, 12)),
        spread(r, 3, 1e4),
        spread(r, 0.05, 2),
        spread(r, 0.05, 2),
        r.choice([0, 10]),
        r.integers(1000),
    ),
    lambda r: regression(
        int(r.integers(6, 40)),
        spread(r, 10, 1e4),
        spread(r, 0.01, 2),
        r.choice([0, 3]),
        r.integers(1000),
    ),
    lambda r: no_failures(int(spread(r, 100, 1e7)), spread(r, 0.4, 3), spread(r, 0.4, 3)),
    lambda r: sum_of_normals(int(r.integers(2, 9)), r.uniform(3, 5.6), r.random() < 0.5),
    lambda r: standby(spread(r, 1, 1000)),
    _gamma_exponential,
    _beta_binomial,
    _sensor,
    _sensors_that_disagree,
    _observed_sum,
    _product_of_lognormals,
    _several_modes,
    _outside_a_sphere,
    _far_tail,
    _inspected_strength,
    _two_roots,
    _payment,
]


def generated(seed):
    return KINDS[seed % len(KINDS)](np.random.default_rng(seed))
