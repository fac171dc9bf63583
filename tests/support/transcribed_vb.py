"""Updates (22) to (30) and the free energy, transcribed directly into NumPy and scipy.sparse.

Arrays are (edge, group) or (state, group), and sums over neighbours are sparse products.
"""

import numpy as np
from scipy import sparse
from scipy.special import digamma, expit, gammaln

A0, B0 = 0.1, 0.01


def transcribed_sweeps(sources, targets, counts, gamma, v, w, variance):
    """Yield the free energy of each sweep, from means `v` and `w` that share one variance."""
    n_states, edges = len(v), np.arange(len(sources))
    leaving, arriving = (
        sparse.csr_array((np.ones(len(edges)), (ends, edges)), (n_states, len(edges)))
        for ends in (sources, targets)
    )
    totals, degrees = leaving @ counts, leaving.sum(axis=1)[:, None]
    n, arrivals, by_edge = totals[sources], arriving @ counts, counts.sum(axis=1)
    v_var, w_var, alpha, beta = np.full(v.shape, variance), np.full(w.shape, variance), 1.0, 1.0

    def logits():
        return -w[:, None] - gamma * v[targets]

    def spread():
        return w_var[:, None] + gamma**2 * v_var[targets] + (logits() - eta[sources]) ** 2

    eta = np.log(leaving @ np.exp(logits()) + (degrees == 0))
    xi = np.sqrt(spread())
    lam = (expit(xi) - 0.5) / (2 * xi)
    while True:
        v_var = 1 / (alpha + gamma**2 * (arriving @ (2 * n * lam)))
        v = (
            (arriving @ (n / 2 - 2 * n * lam * (w[:, None] + eta[sources])) - arrivals)
            * gamma
            * v_var
        )
        alpha, for_values = _precision(v, v_var)
        w_var = 1 / (beta + (2 * n * lam).sum(axis=1))
        w = (
            (n / 2 + 2 * n * lam * (-gamma * v[targets] - eta[sources])).sum(axis=1) - by_edge
        ) * w_var
        beta, for_weights = _precision(w, w_var)
        xi = np.sqrt(spread())
        lam = (expit(xi) - 0.5) / (2 * xi)
        eta = ((degrees / 2 - 1) / 2 + leaving @ (lam * logits())) / (
            leaving @ lam + (degrees == 0)
        )
        f = np.log(1 + np.exp(xi)) + (logits() - eta[sources] - xi) / 2 + lam * (spread() - xi**2)
        log_h = -by_edge @ w - gamma * (arrivals * v).sum() - (totals * eta).sum() - (n * f).sum()
        yield for_values + for_weights - log_h


def _precision(means, variances):
    """The mean of the updated precision, and E[log q − log p] over it and its Gaussians."""
    squares = (means**2 + variances).sum()
    a, b = A0 + means.size / 2, B0 + squares / 2
    mean, log_mean = a / b, digamma(a) - np.log(b)
    log_q = -np.log(2 * np.pi * np.e * variances).sum() / 2 - (
        a - np.log(b) + gammaln(a) + (1 - a) * digamma(a)
    )
    log_p = means.size * (log_mean - np.log(2 * np.pi)) / 2 - mean * squares / 2
    log_p += A0 * np.log(B0) - gammaln(A0) + (A0 - 1) * log_mean - B0 * mean
    return mean, log_q - log_p
