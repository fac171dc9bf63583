"""What `io` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.io._bif import NETWORK_FORMATS
from graphirl.io._cells import number_cells, refuse
from graphirl.io._files import format_suffix
from graphirl.io._headers import find_columns, peek_header, spellings
from graphirl.io._rows import name_key
from graphirl.io._tables import naming

__all__ = [
    "NETWORK_FORMATS",
    "find_columns",
    "format_suffix",
    "name_key",
    "naming",
    "number_cells",
    "peek_header",
    "refuse",
    "spellings",
]
