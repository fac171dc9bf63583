"""Run a function on each partition of a Dask DataFrame, wherever the active scheduler runs it."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from graphirl.progress import show_step
from graphirl.tables._frames import as_pandas


def is_dask(frame: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(frame, module.DataFrame)


def each_partition(frame: Any, function: Callable[[pd.DataFrame], Any]) -> Sequence[Any]:
    """Bring back a small result from each partition."""
    from dask import compute, delayed

    tasks = map(delayed(lambda part: function(as_pandas(part))), frame.to_delayed())
    return compute(*finished(list(tasks), "checking partitions"))


def finished(tasks: Sequence[Any], step: str) -> Sequence[Any]:
    """Run delayed tasks and show how many are done. Their results stay where they were made."""
    from dask import persist
    from dask.callbacks import Callback

    waited_for = {task.key for task in tasks}

    def count(key: Any, *_: Any) -> None:
        waited_for.discard(key)
        show_step(step, len(tasks) - len(waited_for), len(tasks))

    count(None)
    # A local scheduler calls back while it works. A cluster returns futures at once.
    with Callback(posttask=count):
        results = persist(*tasks)
    if (cluster := sys.modules.get("distributed")) and (futures := cluster.futures_of(results)):
        for future in cluster.as_completed(futures, loop=futures[0].client.loop):
            if future.status == "error":
                future.result()
            count(future.key)
    return results
