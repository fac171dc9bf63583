"""Read tables, logs, graphs and networks; write tables; save and load models."""

from graphirl.io._archive import load, save
from graphirl.io._bif import read_network
from graphirl.io._graphs import read_graph
from graphirl.io._logs import read_log
from graphirl.io._tables import read_table, write_table

__all__ = ["load", "read_graph", "read_log", "read_network", "read_table", "save", "write_table"]
