"""The hull keeps its vertices where a compiler rounds one height in two ways."""

import numpy as np

from xpmetrics._backend.numpy import PortableNumPy
from xpmetrics._statistics.hull import upper_hull


class RoundsMaximaUp(PortableNumPy):
    def scatter_max(self, index, values, size):
        greatest = super().scatter_max(index, values, size)
        are_places = (values == np.round(values)).all()
        return greatest if are_places else np.nextafter(greatest, np.inf)


def test_a_height_that_is_an_ulp_below_its_maximum_is_still_the_peak():
    fp, tp = np.array([0, 0.1, 0.6, 1.1]), np.array([0, 0.7, 0.8, 1.3])
    hull = upper_hull(RoundsMaximaUp(), fp, tp)
    np.testing.assert_array_equal(hull.tp_before, [0, 0.7, 0.7, 0.7])
