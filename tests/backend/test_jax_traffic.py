"""What jitted metrics ask of an H100, counted from XLA's program for one. No GPU is needed."""

import pytest

from benchmarks import h100, jax_traffic

TARGETS = {name: case for name, case in jax_traffic.CASES.items() if case.bytes_a_row}
SORTS = {
    "ROC AUC": ["radix u32+u16"],
    "Average precision": ["radix u32+u16"],
    "EER": ["radix u32+u16"],
    "minDCF": ["radix u32+u16"],
    "Weighted ROC AUC": ["radix u32+u32"],
}


def test_the_bytes_meet_their_targets_and_every_sort_is_a_radix_sort():
    """One test for all the cases, so that parallel workers do not each start a compiler."""
    if reason := h100.why_unavailable():
        pytest.skip(reason)
    counts = jax_traffic.counted(list(TARGETS))
    assert counts is not None, "the compiler ended its process"
    moved = {name: case.moved(counts[name]) for name, case in TARGETS.items()}
    assert {name: x for name, x in moved.items() if x > TARGETS[name].bytes_a_row} == {}
    # Every case reads at least 2 bytes of each row, so less means that the counter is blind.
    assert min(moved.values()) >= 2
    assert {name: found.sorts for name, found in counts.items() if found.sorts} == SORTS
