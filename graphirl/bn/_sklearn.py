"""Learned networks as scikit-learn estimators."""

from collections.abc import Collection, Hashable
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from graphirl.bn._cells import check_table, is_missing, read_marks, real_numbers
from graphirl.bn._learn.fit import fit
from graphirl.bn._learn.graphs import Arcs
from graphirl.bn._predictions import axis_of
from graphirl.errors import DataError, offenders
from graphirl.motbf.internal import check_levels
from graphirl.tables import as_pandas


class _Estimator(BaseEstimator):
    def __init__(
        self,
        *,
        structure: str = "hill-climbing",
        dag: nx.DiGraph | Arcs | None = None,
        discrete: Collection[Hashable] | None = None,
        basis: str = "spline",
        max_parents: int = 3,
        missing: Any = (),
        seed: int = 0,
    ) -> None:
        self.structure = structure
        self.dag = dag
        self.discrete = discrete
        self.basis = basis
        self.max_parents = max_parents
        self.missing = missing
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _learn(self, X: Any, y: Any, outcomes: Any, sample_weight: Any) -> Self:
        table = self._table(X, reset=True)
        check_consistent_length(table, outcomes)
        target = y.name if isinstance(y, pd.Series) and y.name is not None else "y"
        while target in table.columns:
            target = f"{target}_"
        table[target] = outcomes
        weights = None if sample_weight is None else np.asarray(sample_weight)
        if weights is not None and not weights.ndim:
            weights = np.full(len(table), weights)
        network = fit(
            table,
            self.dag,
            self.discrete,
            seed=self.seed,
            basis=self.basis,
            structure=self.structure,
            target=target if self.structure == "tan" and self.dag is None else None,
            max_parents=self.max_parents,
            weights=weights,
            progress=False,
        )
        self.network_, self.target_ = network, target
        self._columns = table.columns[:-1]
        table = table if weights is None else table[weights > 0]
        self._ranges = {
            name: (np.nanmin(numbers := real_numbers(table[name])), np.nanmax(numbers))
            for name in self._columns
            if axis_of(network, name).basis
        }
        return self

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """A copy of X, with its missing marks made empty. They do not apply to y."""
        if isinstance(X := as_pandas(X), pd.DataFrame):
            check_table(X)
        elif hasattr(X, "to_pandas"):
            X = X.to_pandas()
        else:
            # NumPy would turn a list of mixed rows into text throughout.
            cells = np.array(X, dtype=object) if isinstance(X, list) else X
            X = check_array(cells, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = pd.DataFrame(X, copy=True)
        marks = read_marks(self.missing)
        for name, column in table.items():
            table[name] = column.mask(is_missing(column, marks)).infer_objects()
        return table

    def _evidence(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "network_")
        table = self._table(X, reset=False).set_axis(self._columns, axis="columns")
        for name, (low, high) in self._ranges.items():
            numbers = real_numbers(table[name])
            if not (np.isnan(numbers) & table[name].notna()).any():  # text is the network's to name
                table[name] = numbers.clip(low, high)
        return table

    def _outcomes(self, y: Any) -> np.ndarray:
        outcomes = column_or_1d(y, warn=True)
        if (gaps := pd.isna(outcomes) | pd.Series(outcomes).isin([np.inf, -np.inf])).any():
            raise DataError(
                f"y is NaN or infinite at positions {offenders(np.flatnonzero(gaps))}; "
                "leave those rows out, or use bn.fit, which learns from them too"
            )
        return outcomes


class Classifier(ClassifierMixin, _Estimator):
    """A scikit-learn classifier that learns a network over the columns of X and y.

    X is a DataFrame or an array, and may hold text and missing cells. In prediction an unseen
    category counts as missing, and a number beyond the training range as the nearest end of it.

    Parameters
    ----------
    structure
        "hill-climbing", "chow-liu", or "tan", in which y is a parent of every column.
    dag, discrete, basis, max_parents, seed
        As in `bn.fit`. An array's columns are named 0, 1, …, and y as `target_` describes.
    missing
        A value, or a list of them, that marks a missing cell of X.

    Attributes
    ----------
    network_ : LearnedNetwork
    target_ : hashable
        The variable that stands for y: its name if it is a named Series, or else "y".
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> Classifier().fit(X, y).predict([[5.0, np.nan, 1.4, 0.2]]).tolist()
    [0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows × columns, a label for each row, and weights as in `bn.fit`."""
        labels = self._outcomes(y)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        outcomes = pd.Categorical.from_codes(codes, self.classes_.tolist())
        return self._learn(X, y, outcomes, sample_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior of y, rows × classes."""
        table = self._evidence(X)
        chances = self.network_.predict_proba(table, self.target_, skip_unknown=True)
        return chances.to_numpy(copy=True)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class Regressor(RegressorMixin, _Estimator):
    """A scikit-learn regressor that gives posterior means and quantiles. See `Classifier`.

    Where `bn.fit` reads y as categories, as it does ratings, the mean is taken over those values.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (300, 1))
    >>> model = Regressor().fit(X, 2 * X[:, 0] + rng.normal(size=300))
    >>> model.predict([[5.0]]).round().tolist()
    [10.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows × columns, a number for each row, and weights as in `bn.fit`."""
        numbers = check_array(self._outcomes(y), ensure_2d=False, dtype=float, input_name="y")
        return self._learn(X, y, numbers, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's posterior mean."""
        table, net = self._evidence(X), self.network_
        if (values := axis_of(net, self.target_).states) is None:
            return net.predict(table, self.target_, skip_unknown=True).to_numpy(copy=True)
        chances = net.predict_proba(table, self.target_, skip_unknown=True).to_numpy()
        return chances @ values.to_numpy(dtype=float)

    def predict_quantiles(self, X: Any, levels: ArrayLike = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Return posterior quantiles, rows × levels."""
        table, net = self._evidence(X), self.network_
        if (values := axis_of(net, self.target_).states) is None:
            found = net.predict_quantiles(table, self.target_, levels, skip_unknown=True)
            return found.to_numpy(copy=True)
        below = net.predict_proba(table, self.target_, skip_unknown=True).to_numpy().cumsum(axis=1)
        passed = (below[:, :-1, None] < check_levels(levels).ravel()).sum(axis=1)
        return values.to_numpy(dtype=float)[passed]
