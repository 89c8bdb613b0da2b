"""From what the caller passed to checked, encoded arrays in one layout."""
