import pytest

from graphirl import Transitions, irl
from graphirl.irl._laplace.curvature import Curvature
from graphirl.irl._laplace.objective import LaplaceModel
from graphirl.symbolic import _laplace_checks

NUDGE = 1 + 1e-6
GRADIENTS = {"gradient", "gradient, passive given", "step"}


def scaled(result):
    return result * NUDGE


WRONG_KERNELS = [
    (LaplaceModel, "objective", scaled, {"objective"}),
    (LaplaceModel, "gradient", lambda both: (both[0] * NUDGE, both[1]), GRADIENTS),
    (LaplaceModel, "gradient", lambda both: (both[0], both[1] * NUDGE), GRADIENTS),
    (LaplaceModel, "at", lambda at: at._replace(pull=at.pull * NUDGE), GRADIENTS | {"curvature"}),
    (LaplaceModel, "cost_jacobian", scaled, GRADIENTS | {"curvature"}),
    (Curvature, "resist", scaled, {"curvature", "step"}),
    (Curvature, "times", scaled, {"curvature", "step"}),
    (Curvature, "follow", scaled, {"step"}),
]


def failures():
    claims = [check.run() for check in _laplace_checks.CHECKS]
    return {claim.name.removeprefix("laplace ") for claim in claims if not claim.ok}


@pytest.mark.parametrize(("owner", "name", "change", "claims"), WRONG_KERNELS)
def test_a_kernel_off_by_a_millionth_changes_a_fit_and_fails_its_claims(
    monkeypatch, owner, name, change, claims
):
    log = Transitions.from_paths({"a": [list("xyxxzxy")], "b": [list("yxzzxzx")]})

    def objectives():
        return irl.fit(log, tol=0.01).history["objective"].tolist()

    before, right = objectives(), getattr(owner, name)
    assert objectives() == before
    monkeypatch.setattr(owner, name, lambda *args, **options: change(right(*args, **options)))
    assert objectives() != before
    assert failures() == claims
