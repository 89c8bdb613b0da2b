"""Metrics of Dask arrays. Dask does all the scheduling, shuffling and spilling."""

from xpmetrics._engine.lazy.graph import run_lazily

__all__ = ["run_lazily"]
