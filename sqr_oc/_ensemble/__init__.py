"""The models that are tried beside the quantile networks, and their stacking."""
