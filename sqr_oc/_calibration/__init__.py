"""Conformal ranks, level maps and p-values."""
