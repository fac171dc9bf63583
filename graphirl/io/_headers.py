"""Read tables of points, nodes and edges, under the names that people usually give to columns."""

import csv
import glob
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from graphirl.errors import DataError, offenders
from graphirl.io._cells import refuse
from graphirl.io._files import PARQUET, PathLike, format_suffix, reading
from graphirl.io._ids import NO_VALUE
from graphirl.io._rows import _HEADER_WITHIN, _find_header, name_key, read_rows
from graphirl.io._tables import convert, naming

Roles = Mapping[str, str | None]  # from what a column is for to its name, or None for a usual one

# The names within a tier are equally good. A later tier counts only if no earlier one is there.
_USUAL = {
    "trip": (
        "trip",
        "trip_id",
        "trajectory trajectory_id traj_id track track_id trace_id ride ride_id journey_id",
        "vehicle vehicle_id taxi_id device_id",
    ),
    "time": ("time", "timestamp datetime date_time", "ts t unix_time epoch recorded_at gps_time"),
    "lon": ("lon", "longitude lng long", "x easting"),
    "lat": ("lat", "latitude", "y northing"),
    "node": ("node", "node_id osmid state", "id"),
    "x": ("x", "lon longitude lng long easting"),
    "y": ("y", "lat latitude northing"),
    "source": ("source", "from u from_node from_node_id"),
    "target": ("target", "to v to_node to_node_id"),
    "geometry": ("geometry", "wkt"),
}


def read_roles(
    path: PathLike,
    roles: Roles,
    kinds: Mapping[str, str],
    *,
    optional: Collection[str] = (),
    gappy: Collection[str] = (),
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a table with some columns renamed to their roles, and its rows numbered from 1.

    A role is text unless `kinds` says otherwise. Its column may be absent if it is `optional`,
    and have empty cells if it is `gappy`. All other columns are kept, and may have empty cells.
    """
    with naming(path):
        rows = read_rows(Path(path), spellings(roles), encoding)
        found = find_columns(rows.cells.columns, roles, optional)
        for name in (found[role] for role in gappy if role in found):
            cells = rows.cells[name].astype("string")
            rows.cells[name] = cells.mask(cells.str.strip().str.casefold().isin(["na", *NO_VALUE]))
        wanted = {name: kinds.get(role, "text") for role, name in found.items()}
        table = convert(rows, wanted, (), "auto", "", decimal, date_order)
        for role, name in found.items():
            if role not in gappy and (empty := table[name].isna()).any():
                refuse(table[name][empty], "is empty")
    displaced = {role: f"{role}_" for role in found if role in table}
    return table.rename(columns=displaced | {name: role for role, name in found.items()})


def peek_header(path: Path, wanted: Collection[str], encoding: str) -> list[str]:
    """The column names, without reading the rows. The full reader has the words for a failure."""
    import duckdb

    with suppress(UnicodeError, LookupError, csv.Error, duckdb.Error, DataError):
        if format_suffix(path) in PARQUET:
            with duckdb.connect() as database:
                return database.read_parquet(glob.escape(str(path.absolute()))).columns
        with reading(path, "rt", encoding) as text:
            top = [line.lstrip("\ufeff") for line in islice(text, _HEADER_WITHIN)]
        return _find_header(top, set(map(name_key, wanted))).names
    return list(read_rows(path, wanted, encoding).cells.columns)


def spellings(roles: Roles) -> list[str]:
    """List every name that these columns may go by."""
    return [name for role in roles for tier in _tiers(role, roles[role]) for name in tier]


def find_columns(
    header: Iterable[str], roles: Roles, optional: Collection[str] = ()
) -> dict[str, str]:
    """Map each role to its column, as the header spells it."""
    header, found = list(header), dict[str, str]()
    for role, given in roles.items():
        keys = [set(map(name_key, tier)) for tier in _tiers(role, given)]
        matches = ([name for name in header if name_key(name) in tier] for tier in keys)
        names = next(filter(None, matches), [])
        if len(names) > 1:
            raise DataError(f"{role} may be any of the columns {offenders(names)}; name one")
        if names and names[0] in found.values():
            raise DataError(f"the column {names[0]!r} is named for two purposes")
        if names:
            found[role] = names[0]
        elif given or role not in optional:
            raise DataError(
                f"there is no column {given or role!r}; the header has "
                f"{offenders([name[:40] for name in header])}. Name the one that holds {role}"
            )
    return found


def _tiers(role: str, given: str | None) -> list[list[str]]:
    return [[given]] if given else [tier.split() for tier in _USUAL.get(role, (role,))]
