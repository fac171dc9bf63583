"""Where importance sampling draws from: found by annealing, and fitted as a mixture.

Everything is in normal-score space, where the prior is N(0, I). Particles start from a prior that
is widened until some of them meet the evidence, and are annealed to the posterior (Del Moral,
Doucet and Jasra 2006). Nothing here has to be exact: the weights of the final draws correct it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import gammaln, logsumexp, softmax

LogLikelihood = Callable[[np.ndarray], np.ndarray]  # of (draw, dimension) scores

# Wide first, since evidence that any draw can meet may still point to a rare region.
_WIDTHS = (2.0, 1.0, 1.4, 2.8, 4.0, 6.0, 10.0)
_SEARCH_DRAWS, _ENOUGH_HITS = 20_000, 400
_PARTICLES, _MOVES, _MOST_STAGES = 2000, 5, 200
_COMPONENTS, _EM_STEPS = (1, 2, 4, 8, 16), 15
_WIDE_SHARE = 0.15


def log_prior(scores: np.ndarray, width: float = 1.0) -> np.ndarray:
    squares = np.einsum("nd,nd->n", scores, scores)
    return -squares / (2 * width**2) - scores.shape[1] * np.log(width * np.sqrt(2 * np.pi))


def effective_size(log_weights: np.ndarray) -> float:
    return float(1 / (softmax(log_weights) ** 2).sum())


def resampled(log_weights: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Positions drawn systematically, in proportion to the weights."""
    running = np.cumsum(softmax(log_weights))
    return np.searchsorted(running, (np.arange(n) + rng.random()) / n * running[-1])


class Annealed(NamedTuple):
    particles: np.ndarray
    log_evidence: float


def anneal(log_likelihood: LogLikelihood, size: int, rng: np.random.Generator) -> Annealed | None:
    """Return None if no draw meets the evidence."""
    best = None
    for width in _WIDTHS:
        scores = width * rng.standard_normal((_SEARCH_DRAWS, size))
        logs = log_likelihood(scores)
        hits = np.flatnonzero(logs > -np.inf)
        if best is None or len(hits) > len(best[1]):
            best = width, scores[hits], logs[hits]
        if len(hits) >= _ENOUGH_HITS:
            break
    assert best is not None
    width, scores, logs = best
    if not len(scores):
        return None

    def pull(scores: np.ndarray, logs: np.ndarray) -> np.ndarray:
        return logs + log_prior(scores) - log_prior(scores, width)

    log_evidence, heat, stride = np.log(len(scores) / _SEARCH_DRAWS), 0.0, 0.5
    for _ in range(_MOST_STAGES):
        step = _next_step(pulls := pull(scores, logs), 1 - heat)
        log_evidence += logsumexp(step * pulls) - np.log(len(pulls))
        heat, chosen = heat + step, resampled(step * pulls, _PARTICLES, rng)
        scores, logs = scores[chosen], logs[chosen]
        for _ in range(_MOVES):
            # Crank-Nicolson moves, which keep a Gaussian fitted to the particles as it is.
            mean, root = scores.mean(axis=0), _root(scores, width)
            old = np.linalg.solve(root, (scores - mean).T).T
            new = np.sqrt(1 - stride**2) * old + stride * rng.standard_normal(old.shape)
            moved = mean + new @ root.T
            moved_logs = log_likelihood(moved)
            gain = heat * (pull(moved, moved_logs) - pull(scores, logs))
            gain += (
                log_prior(moved, width) - log_prior(scores, width) + log_prior(old) - log_prior(new)
            )
            is_taken = np.log(rng.random(len(gain))) < gain
            scores[is_taken], logs[is_taken] = moved[is_taken], moved_logs[is_taken]
            stride = min(stride * np.exp(2 * (is_taken.mean() - 0.35)), 1.0)
        if heat >= 1 - 1e-12:
            break
    return Annealed(scores, float(log_evidence))


def _next_step(pulls: np.ndarray, most: float) -> float:
    """The largest rise in the exponent that keeps half the particles' worth."""

    def spare(log_step: float) -> float:
        return effective_size(np.exp(log_step) * pulls) - len(pulls) / 2

    if spare(np.log(most)) >= 0:
        return most
    return float(np.exp(scipy.optimize.brentq(spare, -700, np.log(most), xtol=1e-2)))


def _root(scores: np.ndarray, width: float) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(scores.T))
    # Where only a few draws met the evidence, they say nothing of its extent.
    distinct = len(np.unique(scores[:, 0]))
    padding = 0.01 * width**2 if distinct <= 2 * len(covariance) else 1e-12 * np.diag(covariance)
    return np.linalg.cholesky(covariance + np.eye(len(covariance)) * (padding + 1e-28))


class Mixture(NamedTuple):
    """Gaussians, each with a mean and a Cholesky factor."""

    shares: np.ndarray
    means: np.ndarray
    roots: np.ndarray

    def distances(self, scores: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """By component: each score's squared distance, and the log of its share over its volume."""
        for share, mean, root in zip(*self, strict=True):
            standard = (scores - mean) @ np.linalg.inv(root).T
            yield (
                np.einsum("nd,nd->n", standard, standard),
                np.log(share) - np.linalg.slogdet(root)[1],
            )

    def logs(self, scores: np.ndarray) -> np.ndarray:
        return np.array([height - squares / 2 for squares, height in self.distances(scores)])

    def refitted(self, scores: np.ndarray, log_weights: np.ndarray, steps: int) -> "Mixture":
        """EM on weighted draws. Each component's old form counts as a few draws more."""
        mixture, imagined = self, scores.shape[1] + 2
        weights = softmax(log_weights) * effective_size(log_weights)
        for _ in range(steps):
            owned = softmax(mixture.logs(scores), axis=0) * weights
            counts = owned.sum(axis=1) + imagined
            means = (owned @ scores + imagined * mixture.means) / counts[:, None]
            spreads = imagined * mixture.roots @ mixture.roots.mT
            for spread, own, mean in zip(spreads, owned, means, strict=True):
                spread += ((scores - mean).T * own) @ (scores - mean)
                spread *= 1 + 1e-12 * np.eye(len(mean))
            mixture = Mixture(
                counts / counts.sum(), means, np.linalg.cholesky(spreads / counts[:, None, None])
            )
        return mixture


def fit_mixture(particles: np.ndarray, rng: np.random.Generator) -> Mixture:
    """Choose the number of components by the Bayesian information criterion."""
    (n, size), root, fits = particles.shape, _root(particles, 1.0), []
    for count in (k for k in _COMPONENTS if k == 1 or 15 * k * size <= n):
        means = particles[rng.integers(n, size=1)]
        while len(means) < count:  # k-means++, which starts a component in each distant mode
            gaps = ((particles[:, None] - means) ** 2).sum(axis=2).min(axis=1) ** 2 + 1e-300
            means = np.vstack([means, rng.choice(particles, p=gaps / gaps.sum())])
        start = Mixture(np.full(count, 1 / count), means, np.tile(root, (count, 1, 1)))
        fit = start.refitted(particles, np.zeros(n), _EM_STEPS)
        parameters = count * (size + 1) * (size + 2) / 2
        fits.append(
            (parameters * np.log(n) / 2 - logsumexp(fit.logs(particles), axis=0).sum(), fit)
        )
        if len(fits) > 2 and fits[-1][0] > fits[-2][0] > fits[-3][0]:
            break
    return min(fits, key=lambda pair: pair[0])[1]


def propose(fit: Mixture, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw scores, and give the log of the proposal's density at each.

    Each component is drawn as a Student t, and has a twin that is at least as wide as the prior.
    That keeps every weight bounded, and so keeps the standard error honest.
    """
    bases, spreads, _ = np.linalg.svd(fit.roots)
    shares = 0.8 * fit.shares + 0.2 / len(fit.shares)  # a mode may have got few particles by chance
    both = Mixture(
        np.outer([1 - _WIDE_SHARE, _WIDE_SHARE], shares).ravel(),
        np.tile(fit.means, (2, 1)),
        np.concatenate([fit.roots, bases * np.maximum(spreads, 1.0)[:, None]]),
    )
    size = fit.means.shape[1]
    freedom = 5.0 + size
    noise = rng.standard_normal((n, size)) * np.sqrt(freedom / rng.chisquare(freedom, (n, 1)))
    parts = np.split(noise, np.cumsum(rng.multinomial(n, both.shares))[:-1])
    scores = np.vstack(
        [mean + part @ root.T for part, _, mean, root in zip(parts, *both, strict=True)]
    )
    logs = np.full(n, -np.inf)
    for squares, height in both.distances(scores):
        logs = np.logaddexp(logs, height - (freedom + size) / 2 * np.log1p(squares / freedom))
    constant = gammaln((freedom + size) / 2) - gammaln(freedom / 2)
    return scores, logs + constant - size / 2 * np.log(freedom * np.pi)
