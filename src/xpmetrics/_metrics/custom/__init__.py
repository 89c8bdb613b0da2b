"""What lets users bring their own values, items and functions."""
