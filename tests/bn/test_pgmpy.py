import warnings

import numpy as np
import pytest

from graphirl import bn
from graphirl.errors import ModelError

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork


def lawn(rain_as_listed=("yes", "no")):
    model = DiscreteBayesianNetwork([("rain", "lawn")])
    names = {"lawn": ["dry", "wet"], "rain": list(rain_as_listed)}
    model.add_cpds(
        TabularCPD("rain", 2, [[0.8], [0.2]], state_names={"rain": ["no", "yes"]}),
        TabularCPD("lawn", 2, [[0.3, 0.9], [0.7, 0.1]], ["rain"], [2], state_names=names),
    )
    return model


def collider(beta=(1, 0.5, -1), std=1):
    model = LinearGaussianBayesianNetwork([("a", "c"), ("b", "c")])
    model.add_cpds(
        LinearGaussianCPD("a", [1], 1),
        LinearGaussianCPD("b", [-2], 2),
        LinearGaussianCPD("c", list(beta), std, ["b", "a"]),
    )
    return model


def test_states_are_matched_by_name_and_the_model_is_left_alone():
    model = lawn()
    posterior = bn.from_pgmpy(model).query("rain", {"lawn": "wet"})
    assert posterior.to_dict() == pytest.approx({"no": 8 / 22, "yes": 14 / 22})
    assert "distribution" not in model.nodes["rain"]


def test_linear_gaussian_matches_the_closed_form():
    # c has mean -1 and variance 3, and its covariances with a and b are -1 and 2.
    found = bn.from_pgmpy(collider()).marginals({"c": 2})
    assert [found["a"].mean(), found["b"].mean()] == pytest.approx([0, 0], abs=0.02)
    assert [found["a"].std(), found["b"].std()] == pytest.approx(np.sqrt([2 / 3, 8 / 3]), rel=0.02)


def test_settings_are_passed_on():
    with pytest.raises(ModelError, match="order must list every variable"):
        bn.from_pgmpy(lawn(), order=["rain"])


def test_missing_cpds_are_named():
    model = lawn()
    model.add_nodes_from(["hose", "dew"])
    with pytest.raises(ModelError, match="CPD for 'hose', 'dew'"):
        bn.from_pgmpy(model)


def test_a_cpd_must_match_the_graph():
    model = lawn()
    model.remove_edge("rain", "lawn")
    with pytest.raises(ModelError, match=r"'lawn'.*given \('rain'\)"):
        bn.from_pgmpy(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lawn(["yes", "never"]), r"'lawn'.*'rain' the states 'yes', 'never'"),
        (collider(std=0), r"'c'.*deviation must be positive"),
        (collider(beta=[1, np.nan, 2]), r"'c'.*finite"),
        ("asia.bif", "this str is neither"),
    ],
)
def test_bad_models_are_refused(model, message):
    with pytest.raises(ModelError, match=message):
        bn.from_pgmpy(model)
