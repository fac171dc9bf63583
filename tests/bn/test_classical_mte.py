import numpy as np
import pytest

from support.mte_networks import POINTS, TARGET, Problem


@pytest.mark.parametrize("random_splits", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_elimination_agrees_with_classical_mte_calculation(random_splits, seed):
    problem = Problem(8, random_splits=random_splits, seed=seed)
    network, (expected, _) = problem.network(), problem.classically()
    np.testing.assert_allclose(problem.by_motbf(network), expected, rtol=1e-9)
    assert not np.allclose(network.query(TARGET).pdf(POINTS), expected, rtol=1e-7)


def test_both_sides_eliminate_in_the_same_order():
    problem = Problem(12, random_splits=True, seed=0)
    assert problem.network().plan(TARGET, problem.evidence).order == (*problem.summed, TARGET)
