"""What `io` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.io._bif import NETWORK_FORMATS
from graphirl.io._database import peek_header
from graphirl.io._files import format_suffix, naming

__all__ = ["NETWORK_FORMATS", "format_suffix", "naming", "peek_header"]
