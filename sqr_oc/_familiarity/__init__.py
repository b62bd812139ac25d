"""Certificates in NumPy: their features, closed forms, p-values and blame."""
