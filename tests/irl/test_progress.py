"""Every movement job that can be long counts its steps on a terminal."""

import sys

import pytest
from tqdm import tqdm

from graphirl import irl, lmdp, progress

WORLD = lmdp.grid_world(3)
PATHS = [[(0, 0), (0, 1), (0, 2)], [(2, 2), (2, 1), (1, 1)]]


def fit(model, **options):
    return irl.fit(lmdp.sample_moves(model, 5), cost_features="x", **options)


JOBS = {
    "solving": lambda model: model.changed(costs={(1, 1): 1.0}),
    "evaluating": lambda model: lmdp.evaluate(model, model.passive),
    "adding up visits": lambda model: lmdp.expected_flows(model, steps=5),
    "forecasting": lambda model: lmdp.forecast(model, PATHS[0], steps=5),
    "drawing paths": lambda model: lmdp.sample_paths(model, 2, steps=5),
    "posterior covariance": lambda model: fit(model).summary(),
    "drawing": lambda model: fit(model).interval(n=3),
    "settling the groups": lambda _: irl.find_groups(PATHS, 2, WORLD, restarts=1),
}


@pytest.fixture
def counted(monkeypatch, capsys):
    """Call a job as on a terminal; return the titles of the bars that it showed and moved."""

    def run(job):
        model, titles, update = lmdp.solve(WORLD), set(), tqdm.update

        def record(bar, n=1):
            titles.update([] if bar.disable else [bar.desc])
            return update(bar, n)

        monkeypatch.delenv("TQDM_DISABLE", raising=False)
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
        monkeypatch.setattr(tqdm, "update", record)
        job(model)
        shown = capsys.readouterr().err
        return {title for title in titles if title in shown}

    return run


@pytest.mark.parametrize("title", JOBS)
def test_a_long_job_shows_progress(counted, title):
    assert title in counted(JOBS[title])


def test_a_quiet_fit_stays_quiet(counted):
    def job(model):
        quiet = fit(model, progress=False)
        return quiet.summary(), quiet.interval(n=3)

    assert not counted(job)
