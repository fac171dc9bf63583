"""The options that every command that reads a table shares."""

import argparse
from typing import Any

_DECIMAL_MARKS = {"point": ".", "comma": ","}


def add_spelling(parser: argparse.ArgumentParser) -> None:
    """Add the flags that settle what a table leaves open."""
    flags = parser.add_argument_group("spelling, where a table leaves it open")
    flags.add_argument("--decimal", choices=_DECIMAL_MARKS, help="the decimal mark in 1,234")
    flags.add_argument("--date-order", choices=("dmy", "mdy"), help="the order in 01/02/2024")
    flags.add_argument("--encoding", default="utf-8", metavar="NAME", help="default: %(default)s")


def spelling(args: argparse.Namespace) -> dict[str, Any]:
    """Turn those flags into keywords of `io.read_table`."""
    return {
        "decimal": _DECIMAL_MARKS.get(args.decimal),
        "date_order": args.date_order,
        "encoding": args.encoding,
    }
