"""Diagrams as plain shapes and words, which a notebook shows as SVG and `plot` puts in a figure.

None of it is promised to users.
"""

from graphirl.drawing._layers import layered
from graphirl.drawing._sheet import ACCENT, FAINT, FILLS, INK, MUTED, Sheet
from graphirl.drawing._svg import as_html
from graphirl.drawing._text import fit_to, shorten, width_of

__all__ = [
    "ACCENT",
    "FAINT",
    "FILLS",
    "INK",
    "MUTED",
    "Sheet",
    "as_html",
    "fit_to",
    "layered",
    "shorten",
    "width_of",
]
