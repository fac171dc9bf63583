"""The movement engine on city-sized street grids.

Times are CPU times, summed over threads, so a second core earns nothing here.
"""

import time
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import numpy as np
from measure import case, isolated, peak_memory, verdict

GAMMA = 0.95


def cpu_timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def grid_edges(side):
    numbers = np.arange(side**2).reshape(side, side)
    pairs = [(numbers[:, :-1], numbers[:, 1:]), (numbers[:-1], numbers[1:])]
    first, second = (np.concatenate([pair[end].ravel() for pair in pairs]) for end in (0, 1))
    sources, targets = np.append(first, second), np.append(second, first)
    order = np.lexsort((targets, sources))
    return sources[order], targets[order]


def city_log(n_states, n_groups, visited=1.0, per_state=20):
    """Groups that follow their own smooth landscapes over uneven streets."""
    import pandas as pd

    from graphirl import Transitions

    side, rng = round(n_states**0.5), np.random.default_rng(0)
    sources, targets = grid_edges(side)
    ease, frames = rng.normal(0, 0.7, len(sources)), []
    for group in range(n_groups):
        own = slice(None)
        if visited < 1:
            own = np.flatnonzero((rng.random(side**2) < visited)[sources])
        waves = rng.uniform(0.1, 0.5, 2)[:, None] * np.divmod(targets[own], side)
        chances = np.exp(ease[own] - 1.5 * np.sin(waves + rng.uniform(0, 6, (2, 1))).sum(axis=0))
        counts = rng.poisson(per_state * chances / np.bincount(sources[own], chances)[sources[own]])
        frames.append(
            pd.DataFrame(
                {"group": group, "source": sources[own], "target": targets[own], "count": counts}
            )
        )
    frames.append(pd.DataFrame({"group": 0, "source": sources, "target": targets, "count": 0}))
    return Transitions.from_frame(pd.concat(frames, ignore_index=True))


def sweep_time(sweeps, n=6):
    """The free energies of the first sweeps, and the shortest time of one after the first."""
    with patch("os.cpu_count", return_value=1):  # one thread, as the transcription has
        results = [cpu_timed(lambda: next(sweeps)) for _ in range(n)]
    return [energy for energy, _ in results], min(seconds for _, seconds in results[1:])


def our_sweeps(log):
    from graphirl.irl._vb.sweeps import sweeps
    from graphirl.lmdp._choices import Choices

    choices = Choices.from_counts(log._space, log._counts)
    start = np.zeros(choices.shape), np.zeros(choices.n_edges)
    return (sweep.record["free_energy"] for sweep in sweeps(choices, GAMMA, None, *start))


def peer_sweeps(log):
    from support.transcribed_vb import transcribed_sweeps

    space, counts = log._space, log._counts.T.toarray(order="C")
    start = np.zeros((space.n_states, len(log.groups))), np.zeros(space.n_edges)
    return transcribed_sweeps(space.sources, space.targets, counts, GAMMA, *start, 0.01)


@case("vb-sweep")
def vb_sweep():
    """one VB sweep, 100,000 states and 8 groups, against the transcribed equations"""
    for per_state in (20, 5):
        log = city_log(100_000, 8, per_state=per_state)
        (ours, fast), (theirs, slow) = sweep_time(our_sweeps(log)), sweep_time(peer_sweeps(log))
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)
        yield (
            f"{per_state} moves: {slow / fast:.1f} times faster ({fast:.3f} s, {slow:.3f} s); "
            f"target 2: {verdict(slow >= 2 * fast)}"
        )


@case("vb-sparse")
def vb_sparse():
    """VB with 500 groups that each visit 1% of 100,000 states, against 5 groups that visit all"""
    from graphirl import irl

    log = city_log(100_000, 500, visited=0.01)
    _, sparse = sweep_time(our_sweeps(log))
    _, dense = sweep_time(our_sweeps(city_log(100_000, 5)))
    yield f"a sweep takes {sparse / dense:.1f} times as long, with 100 times the edges × groups"
    fit, seconds = cpu_timed(lambda: irl.fit(log, method="vb", tol=1e-3, progress=False))
    peak = peak_memory() / 1e9
    yield (
        f"a fit of {len(fit.history)} sweeps: {seconds:.0f} s, {peak:.1f} GB; "
        f"target 4: {verdict(peak < 4)}"
    )


def fit_city(n_states, n_groups, method):
    """The time and the iterations of a fit. VB needs thousands, all alike, so it is cut short."""
    from graphirl import irl

    log = city_log(n_states, n_groups)
    tol = 1e-4 if method == "vb" else None
    fit, seconds = cpu_timed(lambda: irl.fit(log, method=method, tol=tol, progress=False))
    assert fit.converged
    return seconds, len(fit.history)


@case("default-fit", is_long=True)
def default_fit():
    """irl.fit with 8 groups, prior selection included, in sweeps of the transcribed equations"""
    measured = []
    for n_states in (10_000, 100_000):
        (seconds, steps), peak = isolated(fit_city, n_states, 8, "laplace")
        sweeps = seconds / sweep_time(peer_sweeps(city_log(n_states, 8)))[1]
        measured.append((seconds, peak))
        yield (
            f"{n_states:,} states: {sweeps:.0f} sweeps ({seconds:.1f} s, {steps} steps, "
            f"{peak / 1e9:.2f} GB); target 1,000: {verdict(sweeps <= 1000)}"
        )
    longer, larger = np.divide(*measured[::-1])
    yield f"10 times the states: {longer:.1f} times the time; target 15: {verdict(longer <= 15)}"
    yield f"10 times the states: {larger:.1f} times the memory; target 12: {verdict(larger <= 12)}"


@case("million", is_long=True)
def million():
    """1,000,000 states and 4 groups"""
    for method in ("laplace", "vb"):
        (seconds, steps), peak = isolated(fit_city, 1_000_000, 4, method)
        yield (
            f"{method}: {seconds:.0f} s, {steps} iterations, {peak / 1e9:.1f} GB; "
            f"target 8: {verdict(peak < 8e9)}"
        )


@case("solve")
def solve():
    """lmdp.solve, 100,000 states and γ = 0.999, against value iteration to an error of 1e-6"""
    from scipy import sparse

    from graphirl import lmdp

    gamma, graph = 0.999, lmdp.grid_world(316, goals={"all": (100, 200)}, unevenness=0.5)
    solution, fast = cpu_timed(lambda: lmdp.solve(graph, gamma))
    exact, costs = solution.values["all"].to_numpy(), solution.costs["all"].to_numpy()
    moves = sparse.csr_array((solution.passive.to_numpy(), tuple(solution.passive.index.codes)))
    log_passive, starts, degrees = np.log(moves.data), moves.indptr[:-1], np.diff(moves.indptr)

    def in_logs(values):
        logits = log_passive - gamma * values[moves.indices]
        peaks = np.maximum.reduceat(logits, starts)
        totals = np.add.reduceat(np.exp(logits - np.repeat(peaks, degrees)), starts)
        return costs - peaks - np.log(totals)

    def as_one_product(values):
        """Quicker, but it overflows once the values span more than about 1,400."""
        middle = (values.min() + values.max()) / 2
        return costs + gamma * middle - np.log(moves @ np.exp(gamma * (middle - values)))

    def iterate(backup):
        values = np.zeros(len(costs))
        for _ in range(1000):
            if np.abs(values - exact).max() < 1e-6:
                return
            for _ in range(50):
                values = backup(values)
        raise AssertionError("value iteration does not reach the same values")

    for backup in (in_logs, as_one_product):
        _, slow = cpu_timed(partial(iterate, backup))
        yield (
            f"{backup.__name__}: {slow / fast:.1f} times faster ({fast:.1f} s, {slow:.1f} s); "
            f"target 5: {verdict(slow >= 5 * fast)}"
        )


@case("maxent", is_long=True)
def maxent():
    """a 20 × 20 grid with one goal, against irl-maxent's causal-entropy IRL"""
    from irl_maxent import maxent, optimizer, trajectory

    from graphirl import Transitions, irl, lmdp

    vars(np)["float"] = float  # the peer uses this name, which NumPy has dropped
    side, goal = 20, (15, 15)
    world = lmdp.grid_world(side, goals={"all": goal})
    world.nodes[goal]["terminal"] = True
    truth = lmdp.solve(world, GAMMA)
    train, test = (lmdp.sample_paths(truth, 200, steps=3000, seed=seed)["all"] for seed in (0, 1))
    graph = truth.to_networkx()
    fit, fast = cpu_timed(lambda: irl.fit(Transitions.from_paths(train, graph), progress=False))

    number = {state: n for n, state in enumerate(world)}
    steps = [(0, 1), (0, -1), (1, 0), (-1, 0)]
    dynamics = np.zeros((side**2, side**2, 4))
    for (row, column), n in number.items():
        for action, (down, right) in enumerate(steps):
            dynamics[n, number.get((row + down, column + right), n), action] = 1

    def moves(path):
        pairs = [(number[a], number[b]) for a, b in pairwise(path)]
        return [(a, int(dynamics[a, b].argmax()), b) for a, b in pairs]

    def peer():
        demonstrations = [trajectory.Trajectory(moves(path)) for path in train if len(path) > 1]
        ascent = optimizer.Sga(lr=optimizer.linear_decay(lr0=1.0)).normalize_grad()
        rewards = maxent.irl_causal(
            dynamics,
            np.eye(side**2),
            [number[goal]],
            demonstrations,
            ascent,
            optimizer.Constant(-1.4),
            GAMMA,
            eps=1e-3,
        )
        return maxent.local_causal_action_probabilities(dynamics, [number[goal]], rewards, GAMMA)

    actions, slow = cpu_timed(peer)
    theirs = -np.mean(
        [np.log(dynamics[a, b] @ actions[a]) for path in test for a, _, b in moves(path)]
    )
    held_out = Transitions.from_paths(test)
    yield f"time: {fast:.2f} s against {slow:.0f} s, {slow / fast:.0f} times faster"
    yield (
        f"test loss: {fit.score(held_out):.4f} against {theirs:.4f}; "
        f"the true policy has {truth.score(held_out):.4f}"
    )
