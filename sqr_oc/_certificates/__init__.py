"""Certificates in NumPy: their features, closed forms and leave-out scores."""
