"""What the user wrote: distributions on the nodes of a graph."""
