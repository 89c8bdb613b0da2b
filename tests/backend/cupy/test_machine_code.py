"""The generated kernels as NVRTC compiles them for real cards. None of that code is run here."""

import pytest

from benchmarks import instructions
from cuda_stand_in import machine_code

pytestmark = [
    pytest.mark.core,
    pytest.mark.only("cupy", "standin"),
    pytest.mark.never("unfused", "twice"),
]


@pytest.mark.parametrize(
    ("name", "most", "most_float64"),
    [
        ("MSE of float32", 16, 5),
        ("The span of int8 labels", 5, 0),
        ("Log loss of float32", 30, 10),
        ("Counts of 10 int32 classes", 20, 0),
    ],
)
def test_the_instructions_for_an_element(backend, name, most, most_float64):
    if not machine_code.disassembler():
        pytest.skip("it needs the package nvidia-cuda-nvdisasm")
    total, wide = instructions.count(instructions.CASES[name])
    assert most / 2 < total <= most
    assert wide <= most_float64


# Turing is the oldest card that CUDA 13 knows, and Blackwell the newest.
@pytest.mark.parametrize("architecture", ["sm_75", "sm_120"])
def test_each_kind_of_kernel_compiles_for_other_cards(backend, architecture):
    from xpmetrics._backend import backend_for
    from xpmetrics._backend.cupy.fusion import template
    from xpmetrics._backend.cupy.self_check import check_kernels

    template.compiled.cache_clear()
    with machine_code.launched_sources() as sources:
        backend_for(backend.array([0])).runner.run(check_kernels)
    template.compiled.cache_clear()
    assert len(set(sources)) > 10
    for source in set(sources):
        assert machine_code.compile_for(architecture, source).startswith(b"\x7fELF")
