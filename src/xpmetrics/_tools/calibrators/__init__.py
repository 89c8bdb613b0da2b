"""Maps from scores to calibrated ones: how each is fitted, and how it is applied."""
