"""Metrics of how scores order the rows, or the columns of each row."""
