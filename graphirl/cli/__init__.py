"""The `graphirl` command."""

from graphirl.cli._main import main

__all__ = ["main"]
