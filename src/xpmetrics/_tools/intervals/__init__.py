"""Confidence intervals and paired tests. `rule.py` explains the default method, "auto".

- `units.py`, `by_unit.py` and `curves.py` reduce the rows to a few hundred units, once.
  `thresholds.py` chooses where the sweeps of those are counted.
- `rule.py` reweighs those units, and `reweighed_curves.py` their sweeps. `influence.py`, `draws.py`
  and `limits.py` make intervals of that.
- `of_rows.py` applies that to rows in memory, and `parts.py` to rows in parts, as on Dask.
- `closed_form.py` is its counterpart for DeLong's variance, with no resampling.
- `redrawn.py` draws rows with replacement instead, for the named methods and for plain functions.
  `methods.py` chooses between the two ways.
"""
