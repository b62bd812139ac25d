"""From held-out or fresh rows to a map of the levels."""
