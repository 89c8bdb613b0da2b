"""Seeing which route a call takes, on a GPU as well as over the stand-in."""

from contextlib import contextmanager
from unittest import mock


@contextmanager
def fused_runs():
    """Gives a list, with the stream's handle for each run that the fused route finishes."""
    import cupy

    from xpmetrics._backend.cupy import route

    streams, run_fused = [], route.run_fused

    def spy(*arguments, **keywords):
        result = run_fused(*arguments, **keywords)
        streams.append(cupy.cuda.get_current_stream().ptr)
        return result

    with mock.patch.object(route, "run_fused", spy):
        yield streams
