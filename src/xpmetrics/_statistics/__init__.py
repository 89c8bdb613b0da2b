"""What formulas are computed from: sums, counts and the sweep over thresholds.

Start with `base.py`, which says how to write a statistic. For the rank metrics, `questions.py`
defines the sweep, and `sweep.py` chooses how to sort for it.
"""
