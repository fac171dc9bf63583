"""Score route models on held-out Porto taxi routes, for the tables in docs/routes.md.

Run as ``python tests/benchmarks/porto_routes.py``, with the data in GRAPHIRL_DATA. The models, the
zones and every strength come from the training routes.
"""

import sys
import time
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.measure import PUBLIC_DATA

from graphirl import gps, routes

from support.porto import overlap, read_porto, zone_losses

VARIANTS = {"plain": {"effects": False}, "default": {}, "3 classes": {"classes": 3}}


def main(names):
    streets, train, test = read_porto(PUBLIC_DATA)
    zones, table = gps.find_zones(train, streets, 8), {}
    for name in names:
        start = time.process_time()
        model = routes.fit(train, streets, **VARIANTS[name])
        table[name] = {
            "seconds": time.process_time() - start,
            "log-likelihood": model.log_likelihood(test).mean(),
            "overlap": overlap(model, streets, test),
        } | zone_losses(model, zones, test)
        print(model.summary(), end="\n\n", flush=True)
    print(pd.DataFrame(table).T.round(3).to_string())


if __name__ == "__main__":
    main(sys.argv[1:] or VARIANTS)
