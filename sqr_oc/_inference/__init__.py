"""Fitted networks as plain NumPy arrays, run in float64. Nothing here imports torch."""
