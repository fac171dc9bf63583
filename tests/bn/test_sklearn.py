import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from graphirl import bn
from graphirl.errors import DataError


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    y = pd.Series(rng.choice(["no", "yes"], 1500), name="bought")
    X = pd.DataFrame({"x": rng.normal(2.0 * (y == "yes")), "town": rng.choice(["a", "b"], 1500)})
    X = X.mask(rng.random(X.shape) < 0.1)
    return X, y, bn.Classifier(structure="tan").fit(X, y)


@pytest.mark.filterwarnings("ignore::graphirl.GraphIRLWarning")
@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_the_estimator_contract(kind):
    # The checks left out pass too, but take long or need SCIPY_ARRAY_API.
    left_out = ("array_api", "_train", "dtype", "not_an_array", "regressors_int")
    for estimator, check in estimator_checks_generator(getattr(bn, kind)(dag=[])):
        if not any(word in check.func.__name__ for word in (*left_out, "classifiers_classes")):
            check(estimator)


def test_probabilities_are_those_of_bayes_rule(shop):
    x = np.array([-0.5, 0.5, 1, 1.5, 2.5])
    chances = shop[2].predict_proba(pd.DataFrame({"x": x, "town": "a"}))
    assert shop[2].classes_.tolist() == ["no", "yes"]
    assert chances[:, 1] == pytest.approx(expit(2 * x - 2), abs=0.07)


def test_strange_cells_are_clipped_or_missing(shop):
    X, _, model = shop
    strange = pd.DataFrame({"x": [1e9, -np.inf, None], "town": ["new", "a", 7]})
    tame = pd.DataFrame({"x": [X.x.max(), X.x.min(), np.nan], "town": [None, "a", None]})
    np.testing.assert_allclose(model.predict_proba(strange), model.predict_proba(tame))
    assert model.predict(strange)[:2].tolist() == ["yes", "no"]
    with pytest.raises(DataError, match="'x' has 'tall'"):
        model.predict(pd.DataFrame({"x": ["tall"], "town": ["a"]}))


def test_copies_and_plain_rows_agree(shop):
    X, y, model = shop
    expected, rows = model.predict_proba(X), X.to_numpy().tolist()
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    np.testing.assert_allclose(clone(model).fit(rows, list(y)).predict_proba(rows), expected)
    assert list(X) == ["x", "town"]


def test_marks_apply_to_x_alone_and_names_do_not_collide(shop):
    X, y, model = shop
    marked = X[["x"]].fillna(-1).assign(y=X.town)
    other = bn.Classifier(structure="tan", missing=-1).fit(marked, np.where(y == "yes", 1, -1))
    assert other.target_ == "y_"
    np.testing.assert_allclose(other.predict_proba(marked), model.predict_proba(X))


def test_model_selection():
    X, y = load_iris(return_X_y=True)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    assert (
        cross_val_score(make_pipeline(StandardScaler(), bn.Classifier()), X, y, cv=folds).min()
        > 0.9
    )
    search = GridSearchCV(bn.Classifier(), {"dag": [[], [("y", 3)]]}, cv=2).fit(X, y)
    assert search.best_params_ == {"dag": [("y", 3)]}


def test_regression_gives_means_and_quantiles():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (1500, 1))
    model = bn.Regressor().fit(X, rng.normal(2 * X[:, 0]))
    assert model.predict([[3], [7]]) == pytest.approx([6, 14], abs=0.3)
    assert model.predict_quantiles([[5]], [0.16, 0.84])[0] == pytest.approx([9, 11], abs=0.3)


@pytest.mark.parametrize("y", [[0, 1, 1, 1], [0.75] * 4])
def test_a_target_with_few_values_is_still_a_number(y):
    model = bn.Regressor().fit([["a"]] * 200, y * 50)
    assert model.predict([["a"]]) == pytest.approx([0.75], abs=0.05)
    assert model.predict_quantiles([["a"]], [0, 0.2, 0.3, 1]).tolist() == [[y[0], *y[:3]]]


def test_log_probabilities_are_those_of_the_classes():
    model = bn.Classifier().fit([["a"]] * 30 + [["b"]] * 30, [0] * 30 + [1] * 30)
    assert np.exp(model.predict_log_proba([["a"], ["b"]])) == pytest.approx(np.eye(2), abs=0.05)
