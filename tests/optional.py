"""What some machines lack. Asking for it skips one test, and leaves the rest of its file to run."""

import pytest


def polars():
    return pytest.importorskip("polars")


def polars_series(*arguments, **keywords):
    return polars().Series(*arguments, **keywords)


def polars_frame(*arguments, **keywords):
    return polars().DataFrame(*arguments, **keywords)


def require_jax_devices(count):
    """The suite sets up four on the CPU, but where JAX sees a GPU, it has just the cards."""
    if pytest.importorskip("jax").device_count() < count:
        pytest.skip(f"it needs {count} JAX devices")
