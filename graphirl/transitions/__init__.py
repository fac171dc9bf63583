"""Counted moves on a graph, by group."""

from graphirl.transitions._log import Transitions

__all__ = ["Transitions"]
