"""Imports point down the layers, and heavy libraries load only when they are used."""

import ast
import subprocess
import sys
from pathlib import Path

import graphirl

PACKAGE = Path(graphirl.__file__).parent
LAYERS = [
    {"_notebook", "_progress", "errors", "states", "transitions"},
    {"lmdp", "motbf"},
    {"irl", "bn", "gps"},
    {"cli", "plot", "io", "symbolic", "intent", "__init__", "__main__"},
]
LAYER_OF = {name: height for height, layer in enumerate(LAYERS) for name in layer}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, *rest = f"{prefix}{alias.name}".split(".")
                if top == "graphirl":
                    yield rest[0] if rest and rest[0] in LAYER_OF else "__init__"


def test_imports_point_down():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        owner = Path(path.relative_to(PACKAGE).parts[0]).stem
        height = LAYER_OF[owner]
        engines_apart = height in (1, 2)
        for part in set(imported_parts(path)) - {owner}:
            if LAYER_OF[part] > height or (LAYER_OF[part] == height and engines_apart):
                wrong.append(f"{path.relative_to(PACKAGE)} imports {part}")
    assert not wrong


def test_heavy_libraries_stay_unloaded():
    script = (
        "import sys, pandas; from graphirl import Transitions, bn, io, irl, lmdp, load, save;"
        "Transitions.from_frame(pandas.DataFrame({'source': [1], 'target': [2]}));"
        "print(*sys.modules)"
    )
    heavy = {b"dask", b"duckdb", b"matplotlib", b"pgmpy", b"sklearn", b"sympy"}
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert not heavy & set(loaded.stdout.split())
