"""A step that is worked out at its place is the one that the whole sweep has there."""

import numpy as np
import pytest

from xpmetrics._backend import backend_for
from xpmetrics._statistics.questions import Problems
from xpmetrics._statistics.sorted_rows import SortedRows

FIELDS = "threshold tp fp tp_before fp_before tp_added distinct above below"


@pytest.mark.parametrize("size", [1, 2, 40])
def test_one_step_has_the_fields_of_the_whole_sweep(backend, size):
    rng = np.random.default_rng(0)
    positive = rng.random(size) < 0.5
    score = rng.choice([-np.inf, *range(12), np.inf], size)

    def work(ops, positive, score):
        # Each slice is the same problem, and is asked for a different step.
        problems, places = Problems(positive, score), ops.arange(size)
        steps = SortedRows(ops, problems).steps(problems)
        step = steps.only(places)
        return [
            (getattr(step, name)[:, 0], ops.pick(getattr(steps, name), places))
            for name in FIELDS.split()
        ]

    arrays = (np.tile(x, (size, 1)) for x in (positive, score))
    pairs = backend.call(lambda *moved: backend_for(*moved).runner.run(work, moved), *arrays)
    for name, (found, expected) in zip(FIELDS.split(), pairs, strict=True):
        np.testing.assert_array_equal(found, expected, err_msg=name)
