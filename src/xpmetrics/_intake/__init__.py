"""From what the caller passed to checked, encoded arrays in one layout.

- `Inputs` (`rows.py`) are the arguments as they came.
- `layout.py` makes `Rows` of them: arrays of one backend, shaped `(*batch, rows[, columns])`.
- A metric's planner sees their `Outline` (`outline.py`), and chooses a `Reader`. `classes.py` helps
  it to choose the decoders for labels.
- The reader applies its decoders (`decoders.py`), which check the values, and gives the `Samples`
  (`samples.py`) that statistics are built from.
"""
