"""What formulas are computed from: sums, counts and the sweep over thresholds."""
