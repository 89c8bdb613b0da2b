"""What can be checked against the real CuPy without a GPU. No CuPy arithmetic runs here."""

import ast
import inspect
import warnings
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import cupy_emulator
import xpmetrics as xm
from tests.backend.fresh_process import printed_by
from tests.backends import has_gpu
from xpmetrics._backend import HOST, backend_for, portable_only

if cupy_emulator.is_installed():
    pytest.skip("the emulator has taken CuPy's place", allow_module_level=True)
with warnings.catch_warnings(action="ignore"):  # CuPy warns when it finds no CUDA toolkit
    cupy = pytest.importorskip("cupy")
    compat = pytest.importorskip("array_api_compat.cupy")

PACKAGE = Path(xm.__file__).parent
without_a_gpu = pytest.mark.skipif(has_gpu(), reason="this machine has a GPU")


def dotted(node):
    """`["a", "b"]` for the expression `a.b`."""
    if isinstance(node, ast.Attribute):
        return [*dotted(node.value), node.attr]
    return [node.id] if isinstance(node, ast.Name) else ["?"]


def uses(root, paths):
    """Each `root.some.name` in the files, with its place and the call that it is part of."""
    for path in paths:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            if root in (names := dotted(node))[:-1]:
                place = f"{path.name}:{node.lineno}"
                yield place, names[names.index(root) + 1 :], calls.get(node)


def misfits(namespace, found):
    for place, names, call in found:
        try:
            function = reduce(getattr, names, namespace)
            if call:
                check_arguments(function, call)
        except (AttributeError, TypeError) as error:
            yield f"{place}: {'.'.join(names)}: {error}"


def check_arguments(function, call):
    keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
    is_open = any(isinstance(argument, ast.Starred) for argument in call.args)
    if isinstance(function, cupy.ufunc):
        if set(keywords) - {"out", "dtype"} or not (is_open or len(call.args) == function.nin):
            raise TypeError(f"takes {function.nin} operands, `out` and `dtype`")
        return
    if isinstance(getattr(function, "__self__", None), cupy.ufunc):
        # `at` is compiled, and gives its signature only in its docstring.
        assert function.__doc__.startswith("ufunc.at(self, a, indices, b=None)")
        if keywords or len(call.args) != 3:
            raise TypeError("takes an array, indices and values")
        return
    try:
        signature = inspect.signature(function)
    except ValueError:
        # It is compiled, and its docstring starts with its parameters.
        assert len(call.args) <= len(written := function.__doc__.partition(")")[0].split(","))
        assert all(any(f"{key}=" in parameter for parameter in written) for key in keywords)
        return
    (signature.bind_partial if is_open else signature.bind)(*call.args, **keywords)


@pytest.fixture
def cupy_array():
    """A real `cupy.ndarray` over memory that is never touched."""
    if has_gpu():
        return cupy.zeros(2)
    memory = cupy.cuda.UnownedMemory(ptr=8, size=16, owner=None, device_id=0)
    return cupy.ndarray((2,), float, cupy.cuda.MemoryPointer(memory, 0))


@without_a_gpu
def test_the_fallback_is_silent():
    code = """
        xp = xm.select_backend()
        print(xp.__name__, xm.roc_auc_score([0, 1], xp.asarray([1, 2])))
    """
    assert printed_by(code) == "numpy 1.0"


@without_a_gpu
def test_asking_by_name_says_why_not():
    with pytest.raises(RuntimeError, match="no working GPU or driver"):
        xm.select_backend("cupy")


def test_an_installed_cupy_is_not_imported():
    assert printed_by("xm.roc_auc_score([0, 1], [1, 2]); print('cupy' in sys.modules)") == "False"


def test_a_cupy_prediction_goes_to_the_cupy_primitives(cupy_array):
    from xpmetrics._backend.cupy.route import CuPy, PortableCuPy

    ops = backend_for(cupy_array, [0, 1], np.ones(2))
    assert (type(ops), ops.xp, ops.device) == (CuPy, compat, cupy_array.device)
    assert ops.owns(cupy_array)
    assert not ops.owns(np.ones(2))
    assert not ops.runner.checks_at_once(may_wait=False)
    assert (ops.kind(cupy_array), ops.epsilon(cupy_array)) == ("float", 2.0**-52)
    assert backend_for(np.ones(2)) is HOST
    with portable_only():
        assert type(backend_for(cupy_array)) is PortableCuPy


def test_device_labels_are_not_copied_to_a_host_prediction(cupy_array):
    with pytest.raises(TypeError, match="cupy"):
        xm.roc_auc_score(cupy_array, np.ones(2))


def test_every_cupy_call_fits():
    found = list(uses("cupy", PACKAGE.glob("_backend/**/*.py")))
    assert any(names == ["cumsum"] for _, names, _ in found)
    assert list(misfits(cupy, found)) == []


def test_the_methods_of_cupy_objects_that_we_call_exist():
    assert all(hasattr(cupy.ndarray, name) for name in ("view", "device", "astype", "sort"))
    assert all(hasattr(cupy.ndarray, x) for x in ("ravel", "transpose", "strides", "itemsize"))
    assert all(callable(ufunc.at) for ufunc in (cupy.add, cupy.maximum))
    assert all(hasattr(cupy.random.Generator, name) for name in ("random", "standard_normal"))
    assert all(hasattr(kind, "__enter__") for kind in (cupy.cuda.Device, cupy.cuda.Stream))
    assert callable(cupy.RawKernel.compile)
    assert all(hasattr(cupy.cuda.MemoryPool, name) for name in ("free_bytes", "free_all_blocks"))
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)


def test_cupy_leaves_an_operator_to_a_deferred_array(cupy_array):
    from xpmetrics._backend.cupy.fusion.deferred import Deferred
    from xpmetrics._backend.cupy.fusion.passes import deferring

    with deferring():
        deferred = Deferred((2,), cupy_array.dtype, lambda kernel, at: "0")
    assert cupy_array.__add__(deferred) is cupy_array.__lt__(deferred) is NotImplemented


def test_every_standard_call_fits():
    paths = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "cli"]
    # `bfloat16` is PyTorch's, in the portable `to_host`, which CuPy overrides.
    found = [use for use in uses("xp", paths) if use[1] != ["bfloat16"]]
    assert any(names == ["searchsorted"] for _, names, _ in found)
    assert list(misfits(compat, found)) == []


def test_every_call_of_the_command_line_fits():
    """It works in the namespace that `select_backend` gives: CuPy's own."""
    found = list(uses("xp", PACKAGE.glob("cli/**/*.py")))
    assert found
    assert list(misfits(cupy, found)) == []


def test_a_wrong_name_or_keyword_would_be_caught(tmp_path):
    path = tmp_path / "wrong.py"
    path.write_text("xp.errstate\nops.xp.cumsum(x, initial=0)\nxp.add(x)\nxp.cumsum(x, axis=0)\n")
    assert len(list(misfits(cupy, uses("xp", [path])))) == 3
