"""Every movement job that can be long shows progress on a terminal."""

import sys

import pytest
from tqdm import tqdm

from graphirl import irl, lmdp, progress

WORLD = lmdp.grid_world(3)
PATHS = [[(0, 0), (0, 1), (0, 2)], [(2, 2), (2, 1), (1, 1)]]
LOG = lmdp.sample_moves(lmdp.solve(WORLD), 5)


def fit(_=None, **options):
    return irl.fit(LOG, cost_features="x", **options)


JOBS = {
    "solving": lambda model: model.changed(costs={(1, 1): 1.0}),
    "building the grid": lambda _: lmdp.grid_world(2),
    "building the graph": lambda model: model.to_networkx(),
    "drawing moves": lambda model: lmdp.sample_moves(model, 2),
    "scoring paths": lambda model: lmdp.group_posterior(model, PATHS),
    "Laplace": fit,
    "smoothing counts": lambda _: irl.fit(LOG, method="counts"),
    "evaluating": lambda model: lmdp.evaluate(model, model.passive),
    "adding up visits": lambda model: lmdp.expected_flows(model, steps=5),
    "forecasting": lambda model: lmdp.forecast(model, PATHS[0], steps=5),
    "drawing paths": lambda model: lmdp.sample_paths(model, 2, steps=5),
    "posterior covariance": lambda _: fit().summary(),
    "drawing": lambda _: fit().interval(n=3),
    "settling the groups": lambda _: irl.find_groups(PATHS, 2, WORLD, restarts=1),
}


@pytest.fixture
def counted(monkeypatch, capsys):
    """Call a job as on a terminal; return the titles of the bars that it showed and moved."""

    def run(job):
        model, titles, update, close = lmdp.solve(WORLD), set(), tqdm.update, tqdm.close

        def record(bar, n=1):
            titles.update([] if bar.disable else [bar.desc])
            return update(bar, n)

        def record_clock(bar):
            """A bar with a layout of its own is moved by a clock, which a short job outruns."""
            titles.update([bar.desc] if not bar.disable and bar.bar_format else [])
            close(bar)

        monkeypatch.setattr(tqdm, "close", record_clock)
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
    def job(_):
        quiet = fit(progress=False)
        return quiet.summary(), quiet.interval(n=3)

    assert not counted(job)
