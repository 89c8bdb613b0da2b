"""Exact, fast evaluation metrics for NumPy, CuPy and JAX."""

__version__ = "0.1.0"
