"""Count logs that are too long to hold in memory."""

import tempfile
from pathlib import Path

from measure import case, isolated, timed, verdict

N_ROWS, CHUNK = 50_000_000, 1_000_000
N_STATES, N_GROUPS, N_STEPS = 10_000, 8, 4
MEMORY_TARGET = 2e9


def write_log(path, layout, n_rows):
    """Write walks around a ring, one chunk for each step, so that every trip spans the file.

    Return the true counts, by group, source and step length less one.
    """
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    names = pa.array([f"group {number}" for number in range(N_GROUPS)])
    groups, states = rng.integers(N_GROUPS, size=CHUNK), rng.integers(N_STATES, size=CHUNK)
    counts = np.zeros((N_GROUPS, N_STATES, N_STEPS))
    n_chunks, writer = n_rows // CHUNK, None
    for chunk in range(n_chunks):
        steps = rng.integers(N_STEPS, size=CHUNK)
        targets = (states + steps + 1) % N_STATES
        if layout == "moves":
            columns = {"source": states, "target": targets}
        else:
            times = (chunk * 60_000 + rng.integers(60_000, size=CHUNK)).astype("datetime64[ms]")
            columns = {"trip": np.arange(CHUNK), "time": times, "state": states}
        if layout == "moves" or chunk < n_chunks - 1:
            np.add.at(counts, (groups, states, steps), 1)
        table = pa.table({**columns, "group": names.take(groups)}).take(rng.permutation(CHUNK))
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table)
        states = targets
    writer.close()
    return counts


def count_log(path):
    import numpy as np

    from graphirl.io import read_log

    log, seconds = timed(lambda: read_log(path))
    moves = log.to_frame()
    groups = [int(name.split()[1]) for name in moves.group]
    counts = np.zeros((N_GROUPS, N_STATES, N_STEPS))
    counts[groups, moves.source, (moves.target - moves.source - 1) % N_STATES] = moves["count"]
    return counts, seconds


@case("counting", is_long=True)
def counting(n_rows=N_ROWS):
    """Count 50 million rows of Parquet, as moves and as visits."""
    for layout in ("moves", "visits"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log.parquet")
            expected = write_log(path, layout, n_rows)
            (counts, seconds), peak = isolated(count_log, path)
        assert (counts == expected).all(), f"the counts of {layout} are wrong"
        yield (
            f"{n_rows:,} {layout}: {seconds:.0f} s, {peak / 1e9:.2f} GB "
            f"(under {MEMORY_TARGET / 1e9:.0f} GB: {verdict(peak < MEMORY_TARGET)})"
        )
