"""Respell the names that a format cannot hold, and restore them when the file is read back.

The originals go in comments, which other tools pass over, and drop if they save the file again.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

from graphirl.io._exchange.families import Family

_MARK = "graphirl labels: "
_SIGNS = {"<=": " le ", ">=": " ge ", "<": " lt ", ">": " gt ", "+": " plus ", "%": " pct "}


def respelled(
    families: Sequence[Family], variable: str, state: str
) -> tuple[list[Family], list[str]]:
    """Make variables and states fit these patterns. Also return the comments that undo it."""
    names = _spellings([family.name for family in families], variable, "v")
    written, comments = [], []
    for name, states, parents, table in families:
        own = _spellings(states, state, "s")
        written.append(Family(names[name], list(own.values()), [names[p] for p in parents], table))
        changed = {new: old for old, new in own.items() if new != old}
        if changed or names[name] != name:
            # XML forbids two hyphens in a comment.
            record = json.dumps([names[name], name, changed]).replace("--", r"-\u002d")
            comments.append(_MARK + record)
    return written, comments


def restored(families: Sequence[Family], content: bytes) -> list[Family]:
    names, states = {}, {}
    for record in re.findall(rf"(?m)^\S+ {_MARK}(\[.*\])".encode(), content):
        with suppress(ValueError):  # it is only a comment
            match json.loads(record):
                case [str(new), str(old), dict(changed)]:
                    names[new], states[new] = old, changed
    # A variable that was added by hand may have taken an original name.
    if len({names.get(family.name, family.name) for family in families}) < len(families):
        names = {}
    return [
        Family(
            names.get(name, name),
            [str(states.get(name, {}).get(state, state)) for state in own],
            [names.get(parent, parent) for parent in parents],
            table,
        )
        for name, own, parents, table in families
    ]


def _spellings(labels: Iterable[str], pattern: str, prefix: str) -> dict[str, str]:
    spellings = {label: label for label in labels}
    taken = set(spellings)
    for label in spellings:
        if not re.fullmatch(pattern, label):
            stem = _identifier(label)
            stem = stem if stem[:1].isalpha() and re.fullmatch(pattern, stem) else prefix + stem
            spelling, copies = stem, 1
            while spelling in taken:
                copies += 1
                spelling = f"{stem}_{copies}"
            taken.add(spelling)
            spellings[label] = spelling
    return spellings


def _identifier(label: str) -> str:
    """Spell ">=-1.5" as ge_m1p5, and "très sec" as tres_sec."""
    text = re.sub(r"[<>]=?|[+%]", lambda sign: _SIGNS[sign[0]], label)
    text = re.sub(r"(?<!\w)-(?=\d|inf)", "m", re.sub(r"\.(?=\d)", "p", text))
    text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Za-z0-9]+", text))
