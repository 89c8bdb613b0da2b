"""The table of a paper: computing its numbers, rounding them, and writing it in each format."""

from xpmetrics._tools.tables.computing import results_table
from xpmetrics._tools.tables.table import ResultsTable

__all__ = ["ResultsTable", "results_table"]
