"""Scores of a clustering: against another labelling, or from the points that it divides."""
