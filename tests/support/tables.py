"""Generated tables of mixed columns, and patterns of gaps to put in them."""

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import expit

_KINDS = {
    "plain": lambda z, rng: z,
    "skewed": lambda z, rng: np.exp(z / 2),
    "count": lambda z, rng: rng.poisson(12 * expit(z)),
    "spiked": lambda z, rng: np.maximum(z, 0).round(3),
    "category": lambda z, rng: np.array(list("abc"))[np.digitize(z, [-0.5, 0.8])],
    "flag": lambda z, rng: np.where(z > 0.3, "yes", "no"),
}


def generated_table(n_rows, n_columns, seed):
    """Each column depends on up to two earlier ones, by a line or a curve."""
    rng, columns = np.random.default_rng(seed), {}
    for number in range(n_columns):
        signal = np.zeros(n_rows)
        for parent in rng.permutation(list(columns))[:2]:
            curve = np.tanh if rng.random() < 0.5 else np.positive
            signal += rng.choice([-1, 1]) * curve(_standardised(pd.Series(columns[parent])))
        z = _standardised(pd.Series(signal + rng.normal(0, 0.7, n_rows)))
        kind = rng.choice(list(_KINDS))
        columns[f"{kind}{number}"] = _KINDS[kind](z, rng)
    return pd.DataFrame(columns)


def with_gaps(table, share, pattern, seed):
    """Empty about a share of the cells that may be emptied, by a rule that sees no empty cell.

    "scattered" may empty any cell. The others keep a third of the columns full: "at random",
    "by other columns", "one column" (emptied by the full ones) and "blocks" (of cells together).
    """
    rng = np.random.default_rng(seed)
    if pattern == "scattered":
        return table.mask(rng.random(table.shape) < share)
    full, rest = np.split(rng.permutation(table.columns), [max(table.shape[1] // 3, 1)])
    gappy, together = table.copy(), rng.random(len(table))
    for name in rest[:1] if pattern == "one column" else rest:
        drive = (
            0 if pattern in ("at random", "blocks") else 2 * _standardised(table[rng.choice(full)])
        )
        levels = together if pattern == "blocks" else rng.random(len(table))
        gappy[name] = table[name].mask(levels < _chances(drive, share))
    return gappy


def _chances(drive, share):
    return expit(drive + optimize.brentq(lambda a: np.mean(expit(drive + a)) - share, -50, 50))


def _standardised(column):
    x = column.to_numpy(float) if column.dtype.kind in "if" else pd.factorize(column, sort=True)[0]
    return np.nan_to_num((x - np.nanmean(x)) / (np.nanstd(x) or 1))
