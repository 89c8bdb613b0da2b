"""Runs a metric: reads the rows, gathers its statistics, applies its formula."""
