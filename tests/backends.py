"""The backends that the one suite runs on, behind one small interface."""

import os
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pytest

import cuda_stand_in
from tests.twice import calling_twice
from xpmetrics import UndefinedMetricWarning
from xpmetrics._backend import backend_for, map_arrays, portable_only

MODES = {"portable", "jit", "x64", "device", "guarded", "unfused", "cuda", "standin", "twice"}


class Target:
    """A library and a way of calling it, named by words joined with `-`.

    The first word is numpy, jax, cupy, torch or strict. Then, in any order: `portable` leaves the
    tuned primitives aside; for JAX, `jit` traces the call, `x64` enables 64-bit types, and
    `device` runs eagerly as on an accelerator, without the shortcut through NumPy, and `guarded`
    sets its strictest flags around each call; for CuPy, `unfused` takes the route without
    generated kernels, and `twice` makes each call on other data first; for PyTorch, `cuda` puts the
    tensors on a GPU. With `standin`, those two run over `cuda_stand_in`, and need no GPU.
    """

    def __init__(self, name):
        self.name = name
        self.library, *self.modes = name.split("-")
        unknown = set(self.modes) - MODES
        if unknown or self.library not in ("numpy", "jax", "cupy", "torch", "strict"):
            raise ValueError(f"unknown backend {name!r}")
        self.traced = "jit" in self.modes
        self.narrow = self.library == "jax" and "x64" not in self.modes
        self.rtol = 1e-6 if self.narrow else 1e-12

    @contextmanager
    def active(self):
        with ExitStack() as stack:
            if "portable" in self.modes:
                stack.enter_context(portable_only())
            if self.library == "jax":
                import jax

                stack.enter_context(jax.enable_x64(not self.narrow))
            if "device" in self.modes:
                place = "xpmetrics._backend.jax.sharding.is_on_one_cpu"
                stack.enter_context(mock.patch(place, return_value=False))
            if self.library == "cupy" or "cuda" in self.modes:
                fuse = "0" if "unfused" in self.modes else "1"
                stack.enter_context(mock.patch.dict(os.environ, XPMETRICS_FUSE=fuse))
                # A test may change a constant, which a call recorded by another would not see.
                from xpmetrics._backend.cupy.replay.recordings import recordings

                recordings.clear()
            if "twice" in self.modes:
                stack.enter_context(calling_twice())
            if self.library == "torch" and "standin" in self.modes:
                from cuda_stand_in.tensors import as_if_on_a_gpu

                stack.enter_context(as_if_on_a_gpu())
            if self.library == "strict":
                from array_api_strict import ArrayAPIStrictFlags

                stack.enter_context(
                    ArrayAPIStrictFlags(data_dependent_shapes=False, boolean_indexing=False)
                )
            yield self

    def array(self, value):
        """A NumPy array on this backend. JAX without x64 narrows it, so use exact float32s."""
        value = np.asarray(value)
        if self.library == "numpy":
            return value
        if self.library == "strict":
            import array_api_strict as xp

            return xp.asarray(value, device=xp.Device("device1"))
        if self.library == "jax":
            import jax

            return jax.device_put(value)
        array = __import__(self.library).asarray(value.copy())
        return array.cuda() if "cuda" in self.modes and "standin" not in self.modes else array

    def call(self, function, *args, **keywords):
        """Call with each numeric NumPy array moved to the backend; anything else is static.

        Checks that the result stayed there, in the widest float, and returns it as NumPy.
        """
        given = dict(enumerate(args)) | keywords
        arrays = {key: self.array(value) for key, value in given.items() if _is_numeric(value)}

        def apply(*values):
            both = given | dict(zip(arrays, values, strict=True))
            return function(*(both[i] for i in range(len(args))), **{k: both[k] for k in keywords})

        if self.traced:
            import jax

            apply = jax.jit(apply)
        with self.guards():
            result = apply(*arrays.values())
        return self.to_numpy(result)

    @contextmanager
    def guards(self):
        with ExitStack() as stack:
            if "guarded" in self.modes:
                import jax

                stack.enter_context(jax.numpy_rank_promotion("raise"))
                stack.enter_context(jax.numpy_dtype_promotion("strict"))
                stack.enter_context(jax.transfer_guard("disallow"))
                stack.enter_context(jax.checking_leaks())
            yield

    def bind(self, function, **static):
        """Like `call`, for many calls that pass only arrays: `jit` compiles once per shape."""
        apply = partial(function, **static)
        if self.traced:
            import jax

            apply = jax.jit(apply)

        def bound(*arrays, **named):
            moved = {key: self.array(value) for key, value in named.items()}
            arrays = [self.array(array) for array in arrays]
            with self.guards():
                result = apply(*arrays, **moved)
            return self.to_numpy(result)

        return bound

    def to_numpy(self, result):
        example = self.array(np.zeros(1))

        def fetch(leaf):
            if leaf.dtype.__class__.__name__.startswith(("Str", "Object")):
                return leaf  # string ids stay on the host
            if self.library == "numpy":
                assert isinstance(leaf, np.generic) or (type(leaf) is np.ndarray and leaf.ndim)
            else:
                assert type(leaf) is type(example)
                assert leaf.device == example.device
            host = backend_for(leaf).to_host(leaf)
            if host.dtype.kind == "f":
                assert host.dtype == (np.float32 if self.narrow else np.float64)
            return host

        return map_arrays(fetch, result)

    def assert_close(self, actual, expected):
        """Equal shapes, and values within the contract's tolerance. NaN must match NaN."""
        if isinstance(expected, tuple):
            assert len(actual) == len(expected)
            for pair in zip(actual, expected, strict=True):
                self.assert_close(*pair)
        elif expected is None:
            assert actual is None
        else:
            assert np.shape(actual) == np.shape(expected)
            # A value that is 0 but for rounding has no relative error to speak of.
            np.testing.assert_allclose(actual, expected, rtol=self.rtol, atol=1e-15)

    def assert_refused(self, call, match):
        """Bad values: `call()` raises ValueError, or under a trace gives nothing plausible."""
        if self.traced:
            assert_spoilt(call())
        else:
            with pytest.raises(ValueError, match=match):
                call()

    @contextmanager
    def warns(self, match=None, category=UndefinedMetricWarning):
        """Expect a warning, unless traced."""
        with ExitStack() as stack:
            if not self.traced:
                stack.enter_context(pytest.warns(category, match=match))
            yield


def leaves(result):
    """The arrays in a result, in order."""
    found = []
    map_arrays(found.append, result)
    return found


def assert_spoilt(result):
    """Every float is NaN, and every integer -1."""
    assert leaves(result)
    for leaf in leaves(result):
        assert np.all(np.isnan(leaf) if leaf.dtype.kind == "f" else leaf == -1), result


def has_gpu(library="cupy"):
    """Whether CuPy, JAX or PyTorch is installed and sees a GPU."""
    try:
        if library == "jax":
            return __import__("jax").default_backend() == "gpu"
        if library == "torch":
            return __import__("torch").cuda.is_available()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # CuPy warns on import when it finds no CUDA toolkit
            import cupy

        return not cuda_stand_in.is_installed() and cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def _is_numeric(value):
    return type(value) is np.ndarray and value.dtype.kind not in "OUST"
