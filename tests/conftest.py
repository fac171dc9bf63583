import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already use every core

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Let `-m public_data` select the tests that use that fixture."""
    for item in items:
        if "public_data" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.public_data)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is not part of the repository."""
    if "GRAPHIRL_DATA" not in os.environ:
        pytest.skip("set GRAPHIRL_DATA to the folder of the public data sets")
    return Path(os.environ["GRAPHIRL_DATA"])


@pytest.fixture(scope="module")
def cluster():
    """Two Dask workers on this machine. They talk over TCP, so whatever passes is pickled."""
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        dask.config.set({"dataframe.convert-string": False}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **local,
        ) as workers,
        distributed.Client(workers) as client,
    ):
        yield client
