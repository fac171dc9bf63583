"""Run each case beside its peer, check that they agree, and print ratios and peak memory.

    python tests/benchmarks/speed.py            every case but the long ones
    python tests/benchmarks/speed.py all        those too
    python tests/benchmarks/speed.py NAME ...   some of them

A case is a function in cases/ that is marked with `case`, and that yields lines of text. Each
runs in a process of its own. The peers need: pip install ".[bench]"
"""

import sys
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE), str(HERE.parent)]

from measure import CASES, isolated  # noqa: E402

for path in sorted((HERE / "cases").glob("*.py")):
    import_module(f"cases.{path.stem}")


def report(name):
    for line in CASES[name].function():
        print(f"  {line}", flush=True)


if __name__ == "__main__":
    asked = sys.argv[1:] or [name for name, case in CASES.items() if not case.is_long]
    if unknown := set(asked) - {*CASES, "all"}:
        sys.exit(f"unknown case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    for name in CASES if "all" in asked else asked:
        print(f"{name}: {CASES[name].function.__doc__.splitlines()[0]}", flush=True)
        _, peak = isolated(report, name)
        print(f"  peak memory {peak / 1e9:.2f} GB", flush=True)
