"""A machine that has CuPy installed, but no GPU or driver. Each check is in a new process."""

from importlib.util import find_spec

import pytest

from tests.backend.fresh_process import printed_by

pytestmark = [pytest.mark.core, pytest.mark.only("cupy", "standin"), pytest.mark.never("unfused")]
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_the_fallback_is_silent(backend):
    code = """
        sys.modules["jax_plugins"] = None
        xp = xm.select_backend()
        print(xp.__name__, xm.roc_auc_score([0, 1], xp.asarray([1, 2])))
    """
    assert printed_by(code, **NO_GPU) == "numpy 1.0"


def test_asking_by_name_says_why_not(backend):
    code = """
        try:
            xm.select_backend("cupy")
        except RuntimeError as error:
            print(error)
    """
    assert "no working GPU or driver" in printed_by(code, **NO_GPU)


def test_an_installed_cupy_is_not_imported(backend):
    assert find_spec("cupy")
    assert printed_by("xm.roc_auc_score([0, 1], [1, 2]); print('cupy' in sys.modules)") == "False"
