"""A coding and a loss for each kind of target."""
