"""Decide whether the ids that a file spells as text are integers."""

import re
import warnings
from collections.abc import Collection, Hashable, Iterable
from numbers import Integral

from graphirl.errors import GraphIRLWarning, offenders
from graphirl.labels import appearance

# What programs write in a cell that has no value. "NA" is left out, since it is also a real code.
NO_VALUE = ("nan", "null", "n/a", "#n/a", "#div/0!", "#ref!", "#value!", "#name?", "#num!")

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")


def id_labels(ids: Iterable[str], known: Iterable[Hashable] | None = None) -> dict[str, Hashable]:
    """Map each id to its label.

    Labels are integers if every id is one, written the one way Python would write it; so ``7``
    and ``007`` never merge. If `known` labels are given, an id is the label that prints as it.
    """
    spellings = dict.fromkeys(ids)
    if known is not None:
        by_spelling = {str(label): label for label in known}
        integers = all(isinstance(label, Integral) for label in by_spelling.values())
        return {
            text: by_spelling.get(
                text, int(text) if integers and _INTEGER.fullmatch(text) else text
            )
            for text in spellings
        }
    if all(_INTEGER.fullmatch(text) for text in spellings):
        return {text: int(text) for text in spellings}
    _warn_of_slips(spellings)
    return {text: text for text in spellings}


def _warn_of_slips(ids: Collection[str]) -> None:
    """Name the ids that were probably not meant as labels of their own."""
    complaints, first_spellings = [], dict[str, str]()
    twins = [
        (first, text)
        for text in ids
        if (first := first_spellings.setdefault(appearance(text).removesuffix(".0"), text)) != text
    ]
    if twins:
        complaints.append(f"the ids {offenders(twins)} look alike, and are kept apart")
    if lost := [text for text in ids if text.lower() in NO_VALUE or _ROUNDED.fullmatch(text)]:
        complaints.append(
            f"the ids {offenders(lost)} look like missing or rounded values, and are kept as labels"
        )
    for complaint in complaints:
        warnings.warn(complaint, GraphIRLWarning, stacklevel=4)
