"""Learn a network from a table: columns, then a graph, then each variable's table."""
