"""Decide whether the ids that a file spells as text are integers."""

import re
import warnings
from collections.abc import Hashable, Iterable
from numbers import Integral

from graphirl.errors import GraphIRLWarning, offenders

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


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
    if twins := [text for text in spellings if text.endswith(".0") and text[:-2] in spellings]:
        warnings.warn(
            f"the ids {offenders(twins)} also occur without their '.0', and are kept apart",
            GraphIRLWarning,
            stacklevel=3,
        )
    return {text: text for text in spellings}
