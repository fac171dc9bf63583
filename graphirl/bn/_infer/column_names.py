"""Notice a table's column that was meant for a variable and has another name."""

import re
import warnings
from collections.abc import Collection, Hashable

from graphirl.errors import DataError, GraphIRLWarning, offenders


def check_names(
    variables: Collection[Hashable], columns: list[Hashable], ignored: Collection[Hashable]
) -> None:
    """A variable with no column counts as missing, so make sure that it is not just misspelt."""
    spare = {str(column).strip().lower(): column for column in columns if column not in variables}
    for variable in (variable for variable in variables if variable not in columns):
        if (spelling := str(variable).strip().lower()) in spare:
            raise DataError(
                f"rename the column {spare[spelling]!r} to {variable!r}, as the network has it"
            )
    if columns and len(spare) == len(columns):
        raise DataError(
            f"no column is a variable of the network, which has {offenders(list(variables))}"
        )
    for variable in (v for v in variables if v not in columns and v not in ignored):
        if alike := [column for column in spare.values() if _are_alike(column, variable)]:
            warnings.warn(
                f"{variable!r} has no column, so it counts as missing. If {alike[0]!r} holds it, "
                "rename that column; otherwise drop it",
                GraphIRLWarning,
                stacklevel=6,
            )


def _are_alike(*names: Hashable) -> bool:
    """Whether one name has all the words of the other, or they differ only in punctuation."""
    short, long = sorted((re.findall(r"[^\W_]+", str(name).lower()) for name in names), key=len)
    return bool(short) and (set(short) <= set(long) or "".join(short) == "".join(long))
