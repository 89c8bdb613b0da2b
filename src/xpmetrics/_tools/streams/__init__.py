"""Metrics of rows that come a batch at a time."""

from xpmetrics._tools.streams.accumulator import Accumulator

__all__ = ["Accumulator"]
