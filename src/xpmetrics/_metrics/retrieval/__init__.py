"""Metrics of a ranking for each query."""
