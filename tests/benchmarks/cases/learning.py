"""Learn from wide and gappy tables, and predict rows that each miss other cells."""

from functools import partial

from measure import case, timed, verdict

N_ROWS, N_COLUMNS, GAPS = 1000, 20, 0.3


@case("learning", is_long=True)
def learning():
    """Fit a table of 20 columns, the same with 30% of its cells missing, and one of 200."""
    from graphirl import bn

    from support.tables import generated_table, with_gaps

    wide = generated_table(N_ROWS, 10 * N_COLUMNS, seed=0)
    table = wide.iloc[:, :N_COLUMNS]
    _, base = timed(partial(bn.fit, table, progress=False))
    yield f"{N_ROWS:,} rows, {N_COLUMNS} columns: {base:.1f} s"
    for name, other, most in (
        ("with gaps", with_gaps(table, GAPS, "scattered", seed=0), 5),
        (f"{wide.shape[1]} columns", wide, 15),
    ):
        ratio = timed(partial(bn.fit, other, progress=False))[1] / base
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
        np.testing.assert_allclose(means[:n_asked], expected, atol=1e-9)
        yield (
            f"{structure}: impute {1e3 * imputing / N_ROWS:.2f} ms a row, predict "
            f"{1e3 * predicting / N_ROWS:.2f} ms, "
            f"{asking / n_asked / (predicting / N_ROWS):.0f} times as fast as queries"
        )
