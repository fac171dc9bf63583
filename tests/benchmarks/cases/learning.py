"""Learn from wide and gappy tables, and predict rows that each miss other cells."""

from functools import partial

from measure import case, timed, verdict

N_ROWS, N_COLUMNS, GAPS = 1000, 20, 0.3


@case("learning", is_long=True)
def learning(n_rows=500):
    """Fit a table of 20 columns, the same with 30% of its cells missing, and one of 200."""
    from graphirl import bn

    from support.tables import generated_table, with_gaps

    def seconds(table):
        return timed(partial(bn.fit, table, progress=False))[1]

    # Real columns cost more than others, and their share varies in so narrow a table.
    tables = [generated_table(n_rows, N_COLUMNS, seed) for seed in range(4)]
    times = [seconds(table) for table in tables]
    base = sum(times) / len(times)
    yield f"{n_rows:,} rows, {N_COLUMNS} columns: {min(times):.1f} to {max(times):.1f} s"
    for name, ratio, most in (
        ("with gaps", seconds(with_gaps(tables[0], GAPS, "scattered", seed=0)) / times[0], 5),
        ("ten times the columns", seconds(generated_table(n_rows, 10 * N_COLUMNS, 0)) / base, 15),
    ):
        yield f"{name}: {ratio:.1f} times as long (at most {most}: {verdict(ratio <= most)})"


@case("scattered")
def scattered(n_asked=100):
    """Impute and predict with 30% of 20 columns missing, against a query for each row."""
    import numpy as np

    from graphirl import bn

    from support.tables import generated_table, with_gaps

    table = generated_table(2 * N_ROWS, N_COLUMNS, seed=0)
    gappy, name = (
        with_gaps(table[N_ROWS:], GAPS, "scattered", 0),
        table.select_dtypes(float).columns[0],
    )
    rows = [row.dropna() for _, row in gappy[:n_asked].iterrows()]
    for structure in ("chow-liu", "hill-climbing"):
        learned = bn.fit(table[:N_ROWS], structure=structure, progress=False)
        net = bn.HybridNetwork(learned.to_networkx())
        _, imputing = timed(partial(net.impute, gappy), 2)
        means, predicting = timed(partial(net.predict, gappy, name), 2)
        expected, asking = timed(
            lambda net=net: [
                net.query(name, row.drop(name, errors="ignore"), refine=False).mean()
                for row in rows
            ]
        )
        # Queries on a costly network use fewer quadrature points; see `Plan.exact`.
        np.testing.assert_allclose(means[:n_asked], expected, atol=1e-3)
        yield (
            f"{structure}: impute {1e3 * imputing / N_ROWS:.2f} ms a row, predict "
            f"{1e3 * predicting / N_ROWS:.2f} ms, "
            f"{asking / n_asked / (predicting / N_ROWS):.0f} times as fast as queries"
        )
