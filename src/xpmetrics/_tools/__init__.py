"""Tools that take any metric: several at once, groups, intervals and streams."""
