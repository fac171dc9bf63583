"""The graph with a small posterior on each node."""
