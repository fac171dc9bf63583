"""Learned networks on public tables, against scikit-learn's Gaussian mixtures and imputers.

    python tests/benchmarks/learning_accuracy.py [likelihood | imputation] [TABLE ...]

The tables are in the folder `tables` of GRAPHIRL_DATA.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.mixture import GaussianMixture

from graphirl import bn

sys.path.insert(0, str(Path(__file__).parents[1]))

from measure import PUBLIC_DATA

from support.tables import with_gaps

TABLES = ("penguins", "penguins-raw", "auto-mpg", "abalone", "wine", "adult")
SHARES, PATTERNS = (0.1, 0.3, 0.5), ("scattered", "by other columns")
MOST_IMPUTED_ROWS = 2000


def read(name):
    if name == "adult":
        return pd.read_csv(PUBLIC_DATA / "tables" / "adult.tsv.gz", sep="\t", na_values="*")
    return pd.read_csv(PUBLIC_DATA / "tables" / f"{name}.csv")


def measurements(table):
    return [name for name, column in table.select_dtypes("number").items() if column.nunique() > 10]


def likelihood(table):
    """Mean log-likelihood of the numeric columns in every fifth row. BIC sizes the mixture."""
    table = table[measurements(table)].dropna()
    test = table[4::5]
    train = table.drop(test.index)
    # Spreading each value over its rounding keeps a component from closing in on a tie.
    steps = train.apply(lambda column: np.diff(np.unique(column)).min())
    spread = train + np.random.default_rng(0).uniform(-0.5, 0.5, train.shape) * steps.to_numpy()
    centre, scale = train.mean(), train.std()
    x, x_test = (spread - centre) / scale, (test - centre) / scale
    mixtures = [
        GaussianMixture(k, random_state=0, reg_covar=1e-10).fit(x)
        for k in (1, 2, 3, 4, 6, 8, 12, 16, 24)
        if k * train.shape[1] * 10 <= len(x)
    ]
    best, units = min(mixtures, key=lambda mixture: mixture.bic(x)), np.log(scale).sum()
    return {
        "network": bn.fit(train).log_likelihood(test).mean(),
        "one Gaussian": mixtures[0].score(x_test) - units,
        "Gaussian mixture": best.score(x_test) - units,
        "components": best.n_components,
    }


def by_peer(imputer, gappy, numeric):
    """The peers see standardised numbers and indicators; the largest indicator is their guess."""
    centre, scale = gappy[numeric].mean(), gappy[numeric].std()
    blocks = {
        name: ((column - centre[name]) / scale[name]).to_frame()
        if name in numeric
        else pd.get_dummies(column, dtype=float).mask(column.isna(), axis=0)
        for name, column in gappy.items()
    }
    coded = pd.concat(blocks, axis=1)
    # Indicators that sum to one would be regressed on each other alone, so one of them is left out.
    spared = [
        name for name in gappy if name not in numeric and isinstance(imputer, IterativeImputer)
    ]
    used = coded.drop(columns=[(name, blocks[name].mean().idxmax()) for name in spared])
    done = pd.DataFrame(imputer.fit_transform(used.to_numpy()), used.index, used.columns)
    for name in spared:
        done[name, blocks[name].mean().idxmax()] = 1 - done[name].sum(axis=1)
    return pd.DataFrame(
        {
            name: done[name][name] * scale[name] + centre[name]
            if name in numeric
            else done[name].idxmax(axis=1)
            for name in gappy
        }
    )


def imputation(table, share, pattern):
    """In the emptied cells: the RMS error in deviations, and the share of wrong states."""
    table = table.sample(min(len(table), MOST_IMPUTED_ROWS), random_state=0)
    gappy, numeric = with_gaps(table, share, pattern, seed=0), measurements(table)
    guesses = {
        "network": bn.fit(gappy).impute(gappy),
        "iterative": by_peer(IterativeImputer(random_state=0), gappy, numeric),
        "neighbours": by_peer(KNNImputer(), gappy, numeric),
    }
    is_emptied, found = gappy.isna() & table.notna(), {}
    for name, guess in guesses.items():
        errors = ((guess[numeric] - table[numeric]) / table[numeric].std())[is_emptied]
        is_wrong = (guess != table).astype(float)[is_emptied].drop(columns=numeric).stack()
        found["numbers", name] = np.sqrt((errors**2).stack().mean())
        found["states", name] = is_wrong.mean()
    return pd.Series(found).sort_index(level=0, sort_remaining=False)


def main(words):
    warnings.simplefilter("ignore", ConvergenceWarning)
    tables = {name: read(name) for name in [w for w in words if w in TABLES] or TABLES}
    if "imputation" not in words:
        scores = {name: likelihood(table) for name, table in tables.items()}
        print(pd.DataFrame(scores).T.round(2).to_string(), flush=True)
    if "likelihood" not in words:
        for name, table in tables.items():
            errors = {
                (name, pattern, share): imputation(table, share, pattern)
                for pattern in PATTERNS
                for share in SHARES
            }
            print(pd.DataFrame(errors).T.round(3).to_string(), flush=True)


if __name__ == "__main__":
    if set(sys.argv[1:]) - {*TABLES, "likelihood", "imputation"}:
        sys.exit(__doc__)
    main(sys.argv[1:])
