"""Turn series into rows for the one regressor."""
