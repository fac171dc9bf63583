"""One variable at one step, as a row of figures or as a posterior, and the error of those."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from graphirl.bn._refine.findings import ContinuousFinding, smoothed
from graphirl.bn._time.mesh import Mesh
from graphirl.bn._time.step import Outcome

STATISTICS = ("mean", "std", "5%", "50%", "95%")
RAREST = 1e-10  # smaller probabilities are held to the error that this one is allowed
N_FIGURES = len(STATISTICS) + 6  # see `figures`
_LEVELS = np.array([0.05, 0.5, 0.95])
_PARTS = 4
SAFETY = 1.5


def figures(outcome: Outcome, variable: Hashable, n_states: int, rtol: float) -> np.ndarray:
    """Each state's probability, or else the statistics and two more sets of quantiles.

    Those are at levels just below and above. Between two modes a quantile is anywhere at all.
    """
    if variable in outcome.points:
        point = outcome.points[variable]
        return np.eye(n_states)[point] if n_states else np.r_[point, 0, [point] * 9]
    mesh, masses = outcome.meshes[variable], outcome.masses[variable]
    if n_states:
        return masses.clip(0) / masses.clip(0).sum()
    mean = masses @ mesh.points
    squares = masses * (mesh.points - mean) ** 2
    variance = max(squares.sum(), 0.0)
    nudges = rtol / 3 * np.minimum(_LEVELS, 1 - _LEVELS)
    quantiles = _quantiles(mesh, masses, np.r_[_LEVELS, _LEVELS - nudges, _LEVELS + nudges])
    is_far = (np.abs(masses) < 1e-8) & (np.arange(mesh.size) < mesh.n_ranges)
    if squares[is_far].sum() > 0.05 * variance and np.abs(masses[: mesh.n_ranges]).sum() > 1e-3:
        mean, variance = np.nan, np.inf  # the moments rest on where the tails were cut
    return np.r_[mean, np.sqrt(variance), quantiles]


def _quantiles(mesh: Mesh, masses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    own, on_atoms = np.split(masses, [mesh.n_ranges])
    if mesh.n_ranges:
        x, parts = mesh.split(_PARTS).edges, mesh.splitting(_PARTS) @ own
        below = np.append(0, np.cumsum(parts))
    else:
        x, below = mesh.atoms[:1], np.zeros(1)
    if len(mesh.atoms):
        every, passed = np.union1d(x, mesh.atoms), np.append(0, np.cumsum(on_atoms))
        sides = [passed[np.searchsorted(mesh.atoms, every, side)] for side in ("left", "right")]
        x, below = np.repeat(every, 2), (np.interp(every, x, below) + np.array(sides)).T.ravel()
    return np.interp(levels, np.maximum.accumulate(below), x)


@np.errstate(all="ignore")
def errors_of(fine: np.ndarray, coarse: np.ndarray, is_discrete: bool, rtol: float) -> np.ndarray:
    """By step, from `figures` as (step, figure) at two resolutions."""
    gaps = np.abs(fine - coarse)
    if is_discrete:
        return SAFETY * (gaps / np.maximum(fine, RAREST)).max(axis=1)
    quantiles, is_heavy = fine[:, 2:5], np.isinf(fine[:, 1])
    scales = np.where(is_heavy, np.ptp(quantiles, axis=1) / 3.29, fine[:, 1])[:, None]
    scales = np.maximum(scales, 1e-9 * np.abs(quantiles[:, 1:2]) + 1e-300)
    outside = np.maximum(coarse[:, 5:8] - quantiles, quantiles - coarse[:, 8:]).clip(0)
    of_quantiles = np.minimum(gaps[:, 2:5] / scales, rtol / 3 + outside / scales)
    of_moments = np.where(is_heavy[:, None], 0.0, np.nan_to_num(gaps[:, :2] / scales, nan=1.0))
    return SAFETY * np.hstack([of_moments, of_quantiles]).max(axis=1)


def finding_of(outcome: Outcome, variable: Hashable) -> Any:
    """A continuous variable's posterior as a density."""
    mesh, masses = outcome.meshes[variable], outcome.masses[variable]
    if not mesh.n_ranges:
        return smoothed(mesh.edges, masses.clip(0), mesh.atoms)
    fine = mesh.split(_PARTS)
    own, on_atoms = np.split(mesh.resampled(masses, fine, 0), [fine.n_ranges])
    own = (own / fine.weights * fine.slopes).clip(0)
    own *= max(masses[: mesh.n_ranges].sum(), 0) / max(own.sum(), 1e-300)
    finding: ContinuousFinding = smoothed(fine.edges, np.r_[own, on_atoms.clip(0)], mesh.atoms)
    return finding
